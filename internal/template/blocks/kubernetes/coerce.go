package kubernetes

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// coerce converts the scalars of a kubernetes_manifest to the types that its kind has, as HCL
// would for any other argument: replicas = "2" is a number, and value = 8080 a string.
func coerce(node any, ty reflect.Type) any {
	if ty.Kind() == reflect.Pointer {
		ty = ty.Elem()
	}
	switch node := node.(type) {
	case map[string]any:
		coerceEntries(node, ty)
	case []any:
		for i := range node {
			if ty.Kind() == reflect.Slice {
				node[i] = coerce(node[i], ty.Elem())
			}
		}
	case string:
		if number, err := strconv.ParseInt(node, 10, 64); err == nil && (ty.Kind() == reflect.Int32 || ty.Kind() == reflect.Int64) {
			return number
		}
		if ty.Kind() == reflect.Bool && (node == "true" || node == "false") {
			return node == "true"
		}
	case bool, int64, float64:
		if ty.Kind() == reflect.String {
			return fmt.Sprint(node)
		}
	}
	return node
}

func coerceEntries(entries map[string]any, ty reflect.Type) {
	if ty.Kind() == reflect.Map {
		for key, value := range entries {
			entries[key] = coerce(value, ty.Elem())
		}
	}
	if ty.Kind() != reflect.Struct {
		return
	}
	for member := range ty.Fields() {
		key, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if value, written := entries[key]; member.Anonymous && key == "" {
			coerceEntries(entries, member.Type)
		} else if written {
			entries[key] = coerce(value, member.Type)
		}
	}
}
