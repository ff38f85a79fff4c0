package kubernetes

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const typeManifest = TypePrefix + "manifest"

// manifestType is kubernetes_manifest, which takes any object.
type manifestType struct{ provider }

func (manifestType) Schema() *eval.Schema {
	type attributes = map[string]*eval.Attribute
	single := func(schema eval.Schema) *eval.NestedBlock { return &eval.NestedBlock{Schema: schema, MaxItems: 1} }
	fields := cty.Map(cty.String)
	return &eval.Schema{
		Attributes: attributes{
			"manifest":        {Type: cty.DynamicPseudoType, Required: true, Early: true},
			"object":          {Type: cty.DynamicPseudoType, Computed: true},
			"computed_fields": option(cty.List(cty.String)),
			"wait_for":        option(cty.Object(map[string]cty.Type{"fields": fields})),
		},
		Blocks: map[string]*eval.NestedBlock{
			"timeouts":      timeoutsBlock(),
			"field_manager": single(eval.Schema{Attributes: attributes{"name": option(cty.String), "force_conflicts": option(cty.Bool)}}),
			"wait": single(eval.Schema{
				Attributes: attributes{"fields": option(fields), "rollout": option(cty.Bool)},
				Blocks:     map[string]*eval.NestedBlock{"condition": {Schema: eval.Schema{Attributes: attributes{"type": option(cty.String), "status": option(cty.String)}}}},
			}),
		},
	}
}

// Evaluate gives object what the template wrote. The evaluator then keeps what is sensitive in it so.
func (manifestType) Evaluate(_ context.Context, req *eval.Request) (eval.Response, error) {
	values := req.Config.AsValueMap()
	values["object"] = values["manifest"]
	return eval.Response{Value: cty.ObjectVal(values)}, nil
}

func (e *expander) manifest(value cty.Value) Decoded {
	object := &unstructured.Unstructured{Object: map[string]any{}}
	if written := value.GetAttr("manifest"); !written.IsWhollyKnown() {
		e.fail("manifest", notKnown)
	} else if encoded, err := (ctyjson.SimpleJSONValue{Value: written}).MarshalJSON(); err != nil || utiljson.Unmarshal(encoded, &object.Object) != nil {
		e.fail("manifest", "This is not an object. Use yamldecode() on YAML text, or give the text to a workspace_manifest.")
	} else if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
		e.fail("manifest", "The object needs an apiVersion, a kind and a metadata.name.")
	}
	dropNulls(object.Object)
	if empty := workload.New(object.GroupVersionKind()); empty != nil {
		coerce(object.Object, reflect.TypeOf(empty))
	}
	var wait spec.Wait
	if old := value.GetAttr("wait_for"); old.IsKnown() && !old.IsNull() {
		wait.Fields = e.fields(old.GetAttr("fields"), "wait_for")
	}
	if blocks := value.GetAttr("wait"); blocks.IsWhollyKnown() && blocks.LengthInt() > 0 {
		block := blocks.Index(cty.Zero)
		wait.Ready, wait.Fields = block.GetAttr("rollout").RawEquals(cty.True), append(wait.Fields, e.fields(block.GetAttr("fields"), "wait.0.fields")...)
		for _, condition := range block.GetAttr("condition").AsValueSlice() {
			wait.Conditions = append(wait.Conditions, spec.Condition{Type: eval.Text(condition.GetAttr("type")), Status: eval.Text(condition.GetAttr("status"))})
		}
	}
	return e.withTimeouts(object, wait, value.GetAttr("timeouts"), 10*time.Minute)
}

// dropNulls removes the entries that HCL marks as unset.
func dropNulls(node any) {
	switch node := node.(type) {
	case map[string]any:
		maps.DeleteFunc(node, func(_ string, value any) bool { return value == nil })
		for _, value := range node {
			dropNulls(value)
		}
	case []any:
		for _, value := range node {
			dropNulls(value)
		}
	}
}

// fields reads a map from paths such as status.conditions[0].status to regular expressions.
func (e *expander) fields(patterns cty.Value, path string) (fields []spec.Field) {
	entries, _ := e.field(&field{}, patterns, path).(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		wanted := spec.Field{Name: name}
		traversal, diags := hclsyntax.ParseTraversalAbs([]byte(name), "", hcl.InitialPos)
		if diags.HasErrors() {
			e.fail(path, `%q is not a field's path. Write one such as "status.conditions[0].status".`, name)
		}
		for _, step := range traversal {
			switch step := step.(type) {
			case hcl.TraverseRoot:
				wanted.Path = append(wanted.Path, step.Name)
			case hcl.TraverseAttr:
				wanted.Path = append(wanted.Path, step.Name)
			case hcl.TraverseIndex:
				key, _ := convert.Convert(step.Key, cty.String) // It is a literal number or string.
				wanted.Path = append(wanted.Path, eval.Text(key))
			}
		}
		pattern := entries[name].(string)
		if pattern == "*" {
			pattern = ""
		}
		var err error
		if wanted.Pattern, err = regexp.Compile(pattern); err != nil {
			e.fail(path, "The value for %s is not a regular expression: %v.", name, err)
		}
		fields = append(fields, wanted)
	}
	return fields
}
