package coder

import (
	"fmt"
	"reflect"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// convertSchema leaves out defaults and deprecations. The provider's validation
// reports the latter, and must see a block without the former: a default would
// count as set, and conflict with other arguments.
func convertSchema(resource *schema.Resource) *eval.Schema {
	out := &eval.Schema{
		Description: resource.Description,
		Attributes:  map[string]*eval.Attribute{},
		Blocks:      map[string]*eval.NestedBlock{},
	}
	for name, field := range resource.Schema {
		if body := nestedBody(field); body != nil {
			nested := &eval.NestedBlock{Schema: *convertSchema(body), MinItems: field.MinItems, MaxItems: field.MaxItems}
			if field.Type == schema.TypeSet {
				nested.Nesting = eval.NestingSet
			}
			out.Blocks[name] = nested
			continue
		}
		out.Attributes[name] = &eval.Attribute{
			Type:        fieldType(field),
			Description: field.Description,
			Required:    field.Required,
			Optional:    field.Optional,
			Computed:    field.Computed || field.Default != nil,
			Sensitive:   field.Sensitive,
		}
	}
	return out
}

// nestedBody returns nil for a field that is written as an attribute.
func nestedBody(field *schema.Schema) *schema.Resource {
	if field.Type == schema.TypeMap || !field.Optional && !field.Required {
		return nil
	}
	body, _ := field.Elem.(*schema.Resource)
	return body
}

func fieldType(field *schema.Schema) cty.Type {
	element := cty.String
	switch elem := field.Elem.(type) {
	case *schema.Schema:
		element = fieldType(elem)
	case *schema.Resource:
		element = convertSchema(elem).Type()
	}
	switch field.Type {
	case schema.TypeBool:
		return cty.Bool
	case schema.TypeInt, schema.TypeFloat:
		return cty.Number
	case schema.TypeList:
		return cty.List(element)
	case schema.TypeSet:
		return cty.Set(element)
	case schema.TypeMap:
		return cty.Map(element)
	default:
		return cty.String
	}
}

// withDefaults returns a block's attributes with the provider's defaults. While
// the block is pending, what the provider has yet to compute is unknown.
func withDefaults(resource *schema.Resource, config cty.Value, pending bool) map[string]cty.Value {
	attrs := config.AsValueMap()
	for name, field := range resource.Schema {
		value := attrs[name]
		switch body := nestedBody(field); {
		case !value.IsKnown():
		case body != nil:
			attrs[name] = mapBlocks(value, func(nested cty.Value) map[string]cty.Value {
				attrs := withDefaults(body, nested, pending)
				if !pending {
					zeroNulls(attrs)
				}
				return attrs
			})
		case !value.IsNull():
		case field.Default != nil:
			attrs[name] = defaultValue(field.Default)
		case field.Computed && pending:
			attrs[name] = cty.UnknownVal(value.Type())
		}
	}
	return attrs
}

// zeroNulls does what the provider's SDK does to a nested block when it stores
// one: it cannot tell an unset argument from an empty one there.
func zeroNulls(attrs map[string]cty.Value) {
	for name, value := range attrs {
		if !value.IsNull() {
			continue
		}
		switch value.Type() {
		case cty.String:
			attrs[name] = cty.StringVal("")
		case cty.Number:
			attrs[name] = cty.Zero
		case cty.Bool:
			attrs[name] = cty.False
		}
	}
}

// mapBlocks rebuilds a list or set of nested blocks.
func mapBlocks(blocks cty.Value, change func(cty.Value) map[string]cty.Value) cty.Value {
	if !blocks.IsKnown() || blocks.IsNull() || blocks.LengthInt() == 0 {
		return blocks
	}
	elements := blocks.AsValueSlice()
	for i, element := range elements {
		if element.IsKnown() {
			elements[i] = cty.ObjectVal(change(element))
		}
	}
	if blocks.Type().IsSetType() {
		return cty.SetVal(elements)
	}
	return cty.ListVal(elements)
}

func defaultValue(value any) cty.Value {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Bool:
		return cty.BoolVal(v.Bool())
	case reflect.Int:
		return cty.NumberIntVal(v.Int())
	default:
		return cty.StringVal(fmt.Sprint(value))
	}
}
