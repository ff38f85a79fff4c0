package workload

import (
	"encoding/json"
	"errors"
	"regexp"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"
)

// New returns an empty object of one of Kubernetes' own kinds, or nil for any other kind.
func New(kind schema.GroupVersionKind) runtime.Object {
	if kind == apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition") {
		return &apiextensionsv1.CustomResourceDefinition{}
	}
	typed, _ := scheme.Scheme.New(kind) // It fails only for a kind that it does not know.
	return typed
}

// Typed returns an object as its Go type, without the fields that the type lacks. It is nil
// unless the object is of one of Kubernetes' own kinds, and its values are of the right types.
func Typed(object *unstructured.Unstructured) runtime.Object {
	typed := New(object.GroupVersionKind())
	if typed == nil {
		return nil
	}
	if _, err := Decode(object.Object, typed); err != nil {
		return nil
	}
	return typed
}

var vastExponent = regexp.MustCompile(`("\s*[-+]?[0-9.]*[eE][-+]?0*[0-9]{4})[0-9]+(\s*")`)

// Decode fills a Go type as an API server does. unknown is about the fields that the type lacks.
// A text such as "1e999999999" arrives with a shorter exponent, since reading it as a quantity would take minutes.
func Decode[T any](fields any, into T) (unknown, err error) {
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	strict, err := strictjson.UnmarshalStrict(vastExponent.ReplaceAll(text, []byte("${1}${2}")), into, strictjson.DisallowUnknownFields)
	return errors.Join(strict...), err
}
