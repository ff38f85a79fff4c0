package kubernetes

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

const notKnown = "The value is not known until the objects exist, but is needed to make them. " +
	"Do not use what the API server fills in, such as a uid or a cluster_ip; a Service has the name NAME.NAMESPACE.svc."

// expander turns one instance's values into JSON.
type expander struct {
	instance *eval.Instance
	mistakes []eval.Mistake
}

func (e *expander) fail(path, format string, args ...any) {
	e.mistakes = append(e.mistakes, eval.Mistake{Path: path, Text: fmt.Sprintf(format, args...)})
}

// object leaves out what is null, and an empty string unless that is the default, as the provider does. prefix is empty, or ends in a dot.
func (e *expander) object(s *shape, value cty.Value, prefix string) map[string]any {
	fields := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		f, value := s.fields[name], value.GetAttr(name)
		if value.IsNull() || f.nested == nil && !s.schema.Attributes[name].Optional {
			continue
		}
		if _, written := e.instance.Ranges[prefix+name]; f.fromServer && !written && !value.IsKnown() {
			continue
		}
		if expanded := e.field(f, value, prefix+name); expanded != nil && (expanded != "" || s.defaultsToEmpty(name)) {
			fields[f.key] = expanded
		}
	}
	return fields
}

func (s *shape) defaultsToEmpty(name string) bool {
	fallback := s.schema.Attributes[name].Default
	return fallback != cty.NilVal && fallback.RawEquals(cty.StringVal(""))
}

func (e *expander) field(f *field, value cty.Value, path string) any {
	switch ty := value.Type(); {
	case !value.IsKnown():
		e.fail(path, notKnown)
		return nil
	case value.IsNull() || ty.IsCollectionType() && value.LengthInt() == 0:
		return nil
	case ty.IsMapType():
		entries := map[string]any{}
		for key, element := range value.Elements() {
			if expanded := e.field(f, element, path); expanded != nil {
				entries[key.AsString()] = expanded
			}
		}
		return entries
	case ty.IsListType():
		var list []any
		for i, element := range value.AsValueSlice() {
			if f.nested != nil {
				list = append(list, e.object(f.nested, element, path+"."+strconv.Itoa(i)+"."))
			} else if expanded := e.field(f, element, path); expanded != nil {
				list = append(list, expanded)
			}
		}
		if !f.many {
			return list[0]
		}
		if f.key == "env" {
			return lastOfEachName(list)
		}
		return list
	case ty == cty.Bool:
		return value.True()
	case ty == cty.Number:
		whole, accuracy := value.AsBigFloat().Int64()
		if accuracy != big.Exact {
			e.fail(path, "Write a whole number.")
		}
		return whole
	}
	return e.text(f.encoding, value.AsString(), path)
}

// lastOfEachName leaves the variables that count. The provider's create takes a name twice, and a server-side apply does not.
func lastOfEachName(variables []any) (kept []any) {
	name := func(variable any) any { return variable.(map[string]any)["name"] }
	for i, variable := range variables {
		if !slices.ContainsFunc(variables[i+1:], func(later any) bool { return name(later) == name(variable) }) {
			kept = append(kept, variable)
		}
	}
	return kept
}

func (e *expander) text(how encoding, text, path string) any {
	if text == "" {
		return text
	}
	switch how {
	case asInteger:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			e.fail(path, "%q is not a whole number.", text)
		}
		return number
	case asOctal:
		mode, err := strconv.ParseUint(text, 8, 9)
		if err != nil {
			e.fail(path, `%q is not a file mode. Write one from "0000" to "0777".`, text)
		}
		return int64(mode)
	case asIntOrString:
		if number, err := strconv.ParseInt(text, 10, 32); err == nil {
			return number
		}
	case asQuantity:
		if _, ok := check.ParseQuantity(text); !ok {
			e.fail(path, "%q is not a Kubernetes quantity. %s", text, check.QuantityAdvice(text))
			return "0"
		}
	case asBase64:
		return base64.StdEncoding.EncodeToString([]byte(text))
	case asIs, asWritten:
	}
	return text
}

// Locate returns the path of the argument that stands for a field, such as spec.containers[0].image. It gets as near as it can.
func Locate(in *eval.Instance, fieldPath string) string {
	resource, ok := resourceTypes()[in.Block.Type]
	if !ok {
		return "manifest"
	}
	var path []string
	s := resource.shape()
	for step := range strings.SplitSeq(fieldPath, ".") {
		key, index, _ := strings.Cut(strings.TrimSuffix(step, "]"), "[")
		name, f := s.byKey(key)
		if f == nil {
			break
		}
		if path = append(path, name); f.nested == nil {
			break
		}
		if s = f.nested; index == "" {
			index = "0"
		}
		path = append(path, index)
	}
	return strings.Join(path, ".")
}

func (s *shape) byKey(key string) (string, *field) {
	for name, f := range s.fields {
		if f.key == key {
			return name, f
		}
	}
	return "", nil
}
