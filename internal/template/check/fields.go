package check

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// maxFields bounds the search, which decodes each part of a faulty object again.
const maxFields = 10

// Fields decodes strictly into what fresh returns, and finds the fields that are unknown or of the wrong type.
// complete says that the cluster knows no field that the Go type lacks.
func Fields(fields map[string]any, fresh func() any, complete bool) []Finding {
	search := fieldSearch{complete: complete}
	search.descend(nil, fields, func(object any) (unknown, err error) { return workload.Decode(object, fresh()) })
	return search.findings
}

// fieldSearch narrows a failure down to its fields. The decoder itself stops
// at the first wrong value, and names no list index and often no field.
type fieldSearch struct {
	findings
	complete bool
}

// decodeAt decodes an object that has only the given value, at one place.
type decodeAt func(value any) (unknown, err error)

func (s *fieldSearch) descend(path *field.Path, value any, decode decodeAt) {
	passes := func(value any) bool { return errors.Join(decode(value)) == nil }
	unknown, err := decode(value)
	if unknown == nil && err == nil || len(s.findings) == maxFields {
		return
	}
	mapping, isMapping := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case isMapping && passes(map[string]any{}):
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			child := path.Child(key)
			if strings.ContainsAny(key, ".[") {
				child = path.Key(key)
			}
			s.descend(child, mapping[key], func(value any) (unknown, err error) { return decode(map[string]any{key: value}) })
		}
	case isList && passes([]any{}):
		for i, element := range list {
			s.descend(path.Index(i), element, func(value any) (unknown, err error) { return decode([]any{value}) })
		}
	case err != nil:
		s.wrongValue(path, value, err)
	case s.complete:
		s.refuse(path, "Check its spelling and its indentation.", "there is no such field")
		s.findings[len(s.findings)-1].UnknownField = true
	default:
		s.warn(path, "Check its spelling and its indentation.", "there is no such field, unless the cluster is newer than provisionerd")
	}
}

func (s *fieldSearch) wrongValue(path *field.Path, value any, err error) {
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	_, isBase64 := errors.AsType[base64.CorruptInputError](err)
	switch {
	case errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric):
		s.refuse(path, QuantityAdvice(fmt.Sprint(value)), "this is not a Kubernetes quantity")
	case isBase64:
		s.refuse(path, "Encode it with base64encode, or put it into a Secret's stringData.", "this is not base64")
	case isMismatch:
		wanted, written := typeName(mismatch.Type), typeName(reflect.TypeOf(value))
		remedy := "Write " + wanted + "."
		switch {
		case wanted == written:
			wanted, remedy = "a whole number of this field's range", "Correct the number."
		case wanted == "a string" && (written == "a number" || written == "a boolean"):
			remedy = "Put it in quotes, which YAML also needs for yes, no, on and off."
		case written == "a string" && (wanted == "a number" || wanted == "a boolean"):
			remedy = "Write " + wanted + " without quotes. A parameter is text, which tonumber and tobool convert."
		}
		s.refuse(path, remedy, "%s was expected, and this is %s", wanted, written)
	default:
		// The decoder's own words may quote the value.
		s.refuse(path, "Look up its format with kubectl explain.", "Kubernetes cannot read this value")
	}
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "a boolean"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "a string"
		}
		return "a list"
	default:
		return "a number"
	}
}
