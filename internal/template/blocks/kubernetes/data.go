package kubernetes

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// dataSource reads an object that the operator shares.
type dataSource struct {
	provider
	env *Env
	// kind is empty for a namespace, which is made as needed and so never read.
	kind spec.SharedKind
}

func dataSources(env *Env) map[string]dataSource {
	return map[string]dataSource{
		"secret": {env: env, kind: spec.SharedSecret}, "config_map": {env: env, kind: spec.SharedConfigMap},
		"service_account": {env: env, kind: spec.SharedAccount}, "namespace": {env: env},
	}
}

// IsData says whether a block is one of the provider's data sources.
func IsData(block *eval.Block) bool {
	return block.Mode == eval.Data && strings.HasPrefix(block.Type, TypePrefix)
}

// resultKeys gives the field of the object that each result comes from.
var resultKeys = map[string]string{
	"data": "data", "binary_data": "binaryData", "type": "type", "immutable": "immutable", "automount_service_account_token": "automountServiceAccountToken",
	"labels": "labels", "annotations": "annotations", "uid": "uid", "resource_version": "resourceVersion", "generation": "generation",
}

func (d dataSource) Schema() *eval.Schema {
	result := func(ty cty.Type) *eval.Attribute { return &eval.Attribute{Type: ty, Computed: true} }
	texts, names := cty.Map(cty.String), cty.List(cty.Object(map[string]cty.Type{"name": cty.String}))
	attributes := map[string]*eval.Attribute{"id": result(cty.String)}
	switch d.kind {
	case spec.SharedSecret:
		attributes["data"] = &eval.Attribute{Type: texts, Computed: true, Sensitive: true, PublicKeys: true}
		attributes["binary_data"] = &eval.Attribute{Type: texts, Optional: true, Computed: true, Sensitive: true, PublicKeys: true}
		attributes["type"], attributes["immutable"] = result(cty.String), result(cty.Bool)
	case spec.SharedConfigMap:
		attributes["data"], attributes["binary_data"], attributes["immutable"] = result(texts), result(texts), result(cty.Bool)
	case spec.SharedAccount:
		attributes["automount_service_account_token"] = result(cty.Bool)
		// The copy of an account has no Secrets.
		attributes["default_secret_name"] = &eval.Attribute{Type: cty.String, Computed: true, Default: cty.StringVal("")}
		for _, name := range []string{"secret", "image_pull_secret"} {
			attributes[name] = &eval.Attribute{Type: names, Computed: true, Default: cty.ListValEmpty(names.ElementType())}
		}
	case spec.SharedPullSecret:
	}
	return &eval.Schema{Attributes: attributes, Blocks: map[string]*eval.NestedBlock{"metadata": {MinItems: 1, MaxItems: 1, Schema: eval.Schema{
		Attributes: map[string]*eval.Attribute{
			"name": {Type: cty.String, Required: true, Early: true}, "namespace": option(cty.String), "labels": option(texts), "annotations": option(texts),
			"uid": result(cty.String), "resource_version": result(cty.String), "generation": result(cty.Number),
		},
	}}}}
}

func (d dataSource) Evaluate(ctx context.Context, req *eval.Request) (eval.Response, error) {
	values := req.Config.AsValueMap()
	if !values["metadata"].IsWhollyKnown() {
		return eval.Response{Value: cty.UnknownVal(req.Config.Type())}, nil
	}
	metadata := values["metadata"].Index(cty.Zero).AsValueMap()
	if values["id"] = metadata["name"]; d.kind == "" {
		return eval.Response{Value: cty.ObjectVal(values)}, nil
	}
	wanted := spec.Shared{Kind: d.kind, Namespace: cmp.Or(eval.Text(metadata["namespace"]), defaultNamespace), Name: eval.Text(metadata["name"])}
	metadata["namespace"], values["id"] = cty.StringVal(wanted.Namespace), cty.StringVal(wanted.Namespace+"/"+wanted.Name)
	if pull := (spec.Shared{Kind: spec.SharedPullSecret, Namespace: wanted.Namespace, Name: wanted.Name}); d.kind == spec.SharedSecret &&
		slices.Contains(d.env.Shared, pull) && !slices.Contains(d.env.Shared, wanted) {
		// A template may still name it among a pod's image_pull_secrets.
		values["metadata"] = cty.ListVal([]cty.Value{cty.ObjectVal(metadata)})
		return eval.Response{Value: cty.ObjectVal(values), Warnings: []string{fmt.Sprintf("%s is shared only for pulling images, so its data is null.", pull)}}, nil
	}
	object, warnings, err := d.read(ctx, req, wanted)
	if err != nil {
		return eval.Response{}, err
	}
	asked := values["binary_data"]
	fill := func(values map[string]cty.Value, live func() map[string]any) {
		for name, value := range values {
			if key, isResult := resultKeys[name]; isResult && object == nil {
				values[name] = cty.UnknownVal(value.Type())
			} else if isResult {
				values[name] = valueOf(live()[key], value.Type())
			}
		}
	}
	fill(values, func() map[string]any { return object.Object })
	fill(metadata, func() map[string]any { return object.Object["metadata"].(map[string]any) })
	if d.kind == spec.SharedSecret && object != nil {
		values["data"], values["binary_data"] = splitSecret(values["data"], asked)
	}
	values["metadata"] = cty.ListVal([]cty.Value{cty.ObjectVal(metadata)})
	return eval.Response{Value: cty.ObjectVal(values), Warnings: warnings}, nil
}

// read returns no object where its content cannot be known yet.
func (d dataSource) read(ctx context.Context, req *eval.Request, wanted spec.Shared) (_ *unstructured.Unstructured, warnings []string, _ error) {
	isPlaceholder := func(block *eval.Block) bool {
		return block.Mode == eval.Data && strings.HasPrefix(block.Type, "coder_")
	}
	switch {
	case slices.Contains(d.env.Shared, wanted):
		object, err := d.env.Read(ctx, wanted)
		return object, nil, err
	case d.env.Pushing && req.Block.IsFedBy("metadata", isPlaceholder):
		return nil, []string{fmt.Sprintf("Its name depends on the workspace or its owner, so only a start can tell whether the operator shares that %s. "+
			"Each one must be in --shared-objects.", d.kind.ObjectKind())}, nil
	}
	return nil, nil, fmt.Errorf("a data source reads from the management cluster, and %s %s/%s is not shared with templates. %s",
		d.kind.ObjectKind(), wanted.Namespace, wanted.Name, wanted.Advice())
}

// splitSecret decodes a Secret's entries, except for those that the template asks for in base64.
func splitSecret(encoded, asked cty.Value) (data, binary cty.Value) {
	plain, kept := map[string]any{}, map[string]any{}
	if !encoded.IsNull() {
		for key, value := range encoded.AsValueMap() {
			if asked.IsKnown() && !asked.IsNull() && asked.HasIndex(cty.StringVal(key)).True() {
				kept[key] = value.AsString()
			} else {
				decoded, _ := base64.StdEncoding.DecodeString(value.AsString()) // The API server has encoded it.
				plain[key] = string(decoded)
			}
		}
	}
	return valueOf(plain, encoded.Type()), valueOf(kept, encoded.Type())
}
