package eval_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/hcl/v2"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

type (
	files      = map[string]string
	attributes = map[string]*eval.Attribute
)

// kind is a block type whose results come from a function.
type kind struct {
	schema   *eval.Schema
	complete func(req *eval.Request, attrs map[string]cty.Value) (eval.Response, error)
}

func (k kind) Schema() *eval.Schema { return k.schema }

func (k kind) Evaluate(_ context.Context, req *eval.Request) (response eval.Response, err error) {
	attrs := req.Config.AsValueMap()
	if attrs["id"] = cty.StringVal(req.Address); req.Preview {
		attrs["id"] = cty.UnknownVal(cty.String)
	}
	if k.complete != nil {
		response, err = k.complete(req, attrs)
	}
	response.Value = cty.ObjectVal(attrs)
	return response, err
}

type configurable struct{ kind }

func (configurable) ProviderSchema() *eval.Schema {
	return &eval.Schema{Attributes: attributes{"url": {Type: cty.String, Optional: true}}}
}

func testTypes() eval.Types {
	text := &eval.Attribute{Type: cty.String, Optional: true}
	result := &eval.Attribute{Type: cty.String, Computed: true}
	schema := func(attrs attributes) *eval.Schema {
		attrs["id"] = &eval.Attribute{Type: cty.String, Computed: true, Independent: true}
		return &eval.Schema{Attributes: attrs}
	}
	thing := schema(attributes{
		"name":     text,
		"size":     {Type: cty.Number, Optional: true, Default: cty.NumberIntVal(1)},
		"tags":     {Type: cty.Map(cty.String), Optional: true},
		"input":    {Type: cty.DynamicPseudoType, Optional: true},
		"output":   {Type: cty.DynamicPseudoType, Computed: true},
		"password": {Type: cty.String, Optional: true, Sensitive: true},
		"old":      {Type: cty.String, Optional: true, Deprecated: "Use name."},
		"early":    {Type: cty.String, Optional: true, Early: true},
	})
	thing.Blocks = map[string]*eval.NestedBlock{
		"item": {MaxItems: 3, Schema: eval.Schema{
			Attributes: attributes{"key": {Type: cty.String, Required: true}, "token": {Type: cty.String, Optional: true, Sensitive: true}},
			Blocks:     map[string]*eval.NestedBlock{"part": {Schema: eval.Schema{Attributes: attributes{"name": text}}}},
		}},
		"label": {Nesting: eval.NestingSet, Schema: eval.Schema{Attributes: attributes{"name": text}}},
		"spec":  {Nesting: eval.NestingSingle, Schema: eval.Schema{Attributes: attributes{"image": {Type: cty.String, Optional: true, Early: true}}}},
	}
	return eval.Types{
		{Mode: eval.Managed, Name: "test_thing"}: kind{thing, completeThing},
		{Mode: eval.Managed, Name: "test_cluster"}: kind{
			schema(attributes{"name": text, "endpoint": {Type: cty.String, Computed: true, Late: true}}),
			func(_ *eval.Request, attrs map[string]cty.Value) (eval.Response, error) {
				attrs["endpoint"] = cty.UnknownVal(cty.String)
				return eval.Response{}, nil
			},
		},
		{Mode: eval.Managed, Name: "test_random"}: kind{schema(attributes{"result": result}), completeRandom},
		{Mode: eval.Data, Name: "site_info"}: configurable{kind{
			schema(attributes{"url": result}),
			func(req *eval.Request, attrs map[string]cty.Value) (eval.Response, error) {
				if req.Provider != cty.NilVal {
					attrs["url"] = req.Provider.GetAttr("url")
				}
				return eval.Response{}, nil
			},
		}},
	}
}

// completeThing misbehaves on demand, and quotes its arguments as providers do.
func completeThing(_ *eval.Request, attrs map[string]cty.Value) (eval.Response, error) {
	attrs["output"] = attrs["input"]
	quoted := fmt.Sprintf("%#v is bad", attrs["input"])
	switch is := func(name string) bool { return attrs["name"].RawEquals(cty.StringVal(name)) }; {
	case is("fail"):
		return eval.Response{}, errors.New(quoted)
	case is("fail input"):
		return eval.Response{}, cty.GetAttrPath("input").NewErrorf("%s", quoted)
	case is("fail twice"):
		return eval.Response{}, errors.Join(
			cty.GetAttrPath("item").IndexInt(1).GetAttr("key").NewErrorf("first"),
			cty.GetAttrPath("item").IndexInt(0).GetAttr("token").NewErrorf("second"))
	case is("warn"):
		return eval.Response{Warnings: []string{quoted}}, nil
	case is("panic"):
		panic(quoted)
	}
	return eval.Response{}, nil
}

func completeRandom(req *eval.Request, attrs map[string]cty.Value) (eval.Response, error) {
	remember := req.Remembered
	if remember == nil {
		remember = json.RawMessage(`"` + rand.Text() + `"`)
	}
	attrs["result"] = cty.StringVal(string(remember))
	return eval.Response{Remember: remember}, nil
}

func fileSystem(content files) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range content {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func root(text string) files { return files{"main.tf": text} }

func attempt(t testing.TB, content files, in eval.Input) (*eval.Result, hcl.Diagnostics) {
	t.Helper()
	config, diags := eval.Load(t.Context(), fileSystem(content), nil)
	if diags.HasErrors() {
		return nil, diags
	}
	in.Types = testTypes()
	result, more := config.Evaluate(t.Context(), in)
	return result, append(diags, more...)
}

func evaluate(t testing.TB, content files, in eval.Input) *eval.Result {
	t.Helper()
	result, diags := attempt(t, content, in)
	require.Empty(t, messages(diags))
	return result
}

// refusal returns the messages for a template that must fail.
func refusal(t testing.TB, content files, in eval.Input) string {
	t.Helper()
	result, diags := attempt(t, content, in)
	require.True(t, diags.HasErrors(), "the template was accepted")
	require.Nil(t, result)
	return messages(diags)
}

func messages(diags hcl.Diagnostics) string {
	var text string
	for _, diag := range diags {
		if diag.Subject != nil {
			text += fmt.Sprintf("%s:%d: ", diag.Subject.Filename, diag.Subject.Start.Line)
		}
		text += diag.Summary + ": " + diag.Detail + "\n"
	}
	return text
}

// show writes a value as JSON, with "?" for unknown and "!" for sensitive parts.
func show(t testing.TB, value cty.Value) string {
	t.Helper()
	text, err := json.Marshal(plain(t, value))
	require.NoError(t, err)
	return string(text)
}

func plain(t testing.TB, value cty.Value) any {
	t.Helper()
	switch ty := value.Type(); {
	case value.IsMarked():
		return "!"
	case !value.IsKnown():
		return "?"
	case value.IsNull():
		return nil
	case ty.IsPrimitiveType():
		return ctyjson.SimpleJSONValue{Value: value}
	case ty.IsMapType() || ty.IsObjectType():
		parts := map[string]any{}
		for name, part := range value.AsValueMap() {
			parts[name] = plain(t, part)
		}
		return parts
	}
	parts := []any{}
	for _, part := range value.AsValueSlice() {
		parts = append(parts, plain(t, part))
	}
	return parts
}

// out returns the output of that name.
func out(t testing.TB, result *eval.Result) string {
	t.Helper()
	require.Contains(t, result.Outputs, "out")
	return show(t, result.Outputs["out"])
}
