package kubernetes

import (
	"fmt"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
)

// complete fills in what the API server adds to some blocks. live is the field as the cluster has it, and without that these values are unknown.
func (f *field) complete(blocks cty.Value, live any) cty.Value {
	if !blocks.IsKnown() || blocks.LengthInt() == 0 {
		return blocks
	}
	elements := blocks.AsValueSlice()
	for i, element := range elements {
		own, _ := live.(map[string]any)
		if list, _ := live.([]any); i < len(list) {
			own, _ = list[i].(map[string]any)
		}
		values := element.AsValueMap()
		for name, inner := range f.nested.fields {
			switch value := values[name]; {
			case inner.nested != nil:
				values[name] = inner.complete(value, own[inner.key])
			case !inner.fromServer || !value.IsNull():
			case own == nil:
				values[name] = cty.UnknownVal(value.Type())
			default:
				values[name] = valueOf(own[inner.key], value.Type())
			}
		}
		elements[i] = cty.ObjectVal(values)
	}
	return cty.ListVal(elements)
}

// valueOf converts a scalar, or a list or map of them. What does not fit the type is null.
func valueOf(live any, ty cty.Type) cty.Value {
	var value cty.Value
	switch live := live.(type) {
	case nil:
		return cty.NullVal(ty)
	case []any:
		elements := make([]cty.Value, len(live))
		for i, element := range live {
			elements[i] = valueOf(element, cty.String)
		}
		value = cty.TupleVal(elements)
	case map[string]any:
		entries := map[string]cty.Value{}
		for key, entry := range live {
			entries[key] = valueOf(entry, cty.String)
		}
		value = cty.ObjectVal(entries)
	default:
		value = cty.StringVal(fmt.Sprint(live))
	}
	converted, err := convert.Convert(value, ty)
	if err != nil {
		return cty.NullVal(ty)
	}
	return converted
}

// statusOf returns the addresses of a Service's or an Ingress's load balancer.
func statusOf(live map[string]any) cty.Value {
	if live == nil {
		return cty.UnknownVal(statusType())
	}
	entries, _, _ := unstructured.NestedSlice(live, "status", "loadBalancer", "ingress")
	var addresses []cty.Value
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		ip, _ := fields["ip"].(string)
		hostname, _ := fields["hostname"].(string)
		addresses = append(addresses, cty.ObjectVal(map[string]cty.Value{"ip": cty.StringVal(ip), "hostname": cty.StringVal(hostname)}))
	}
	return one("load_balancer", one("ingress", funcs.ListOf(addressType(), addresses)))
}

// one returns a list of one object with one attribute.
func one(name string, value cty.Value) cty.Value {
	return cty.ListVal([]cty.Value{cty.ObjectVal(map[string]cty.Value{name: value})})
}
