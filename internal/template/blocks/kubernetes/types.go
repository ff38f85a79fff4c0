// Package kubernetes holds the blocks of Terraform's provider hashicorp/kubernetes. It
// derives their schemas from client-go's types, and turns their values into objects.
package kubernetes

import (
	"cmp"
	"context"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// TypePrefix begins the names of the provider's types.
const TypePrefix = "kubernetes_"

// Env is what one evaluation of these blocks depends on.
type Env struct {
	WorkspaceID string
	// Pushing says that the workspace, its owner and its parameters are placeholders.
	Pushing bool
	// Facts is nil until the cluster has told them.
	Facts *spec.Facts
	// Shared lists what the data sources may read.
	Shared []spec.Shared
	// Read returns one of those, or nil if its content cannot be known yet.
	Read func(context.Context, spec.Shared) (*unstructured.Unstructured, error)
}

// Types returns the kubernetes_* block types for one evaluation.
func Types(env Env) eval.Types {
	types := eval.Types{{Mode: eval.Managed, Name: typeManifest}: manifestType{}}
	for name, resource := range resourceTypes() {
		types[eval.TypeName{Mode: eval.Managed, Name: name}] = typed{resourceType: resource, env: &env}
	}
	for name, source := range dataSources(&env) {
		for _, name := range both(TypePrefix + name) {
			types[eval.TypeName{Mode: eval.Data, Name: name}] = source
		}
	}
	return types
}

// provider is the provider block. Objects always go into the workspace's cluster, so none of its arguments is read.
type provider struct{}

func (provider) ProviderSchema() *eval.Schema {
	return &eval.Schema{Unread: strings.Fields(`host username password insecure tls_server_name client_certificate client_key cluster_ca_certificate
		config_path config_paths config_context config_context_auth_info config_context_cluster token proxy_url exec experiments
		ignore_annotations ignore_labels load_config_file`)}
}

// typed is a resource type that stands for one of Kubernetes' own kinds.
type typed struct {
	provider
	resourceType
	env *Env
}

func (t typed) Schema() *eval.Schema { return &t.shape().schema }

func (t typed) Evaluate(_ context.Context, req *eval.Request) (eval.Response, error) {
	var live map[string]any
	if t.env.Facts != nil && t.env.Facts.Objects[req.Address] != nil {
		live = t.env.Facts.Objects[req.Address].Object
	}
	values := req.Config.AsValueMap()
	for _, name := range []string{"metadata", "spec"} {
		// Below a workload's spec the server adds nothing that a template has a use for.
		if f := t.shape().fields[name]; f != nil && (name == "metadata" || !runsPods(t.empty)) {
			values[name] = f.complete(values[name], live[f.key])
		}
	}
	if _, has := values["status"]; has {
		values["status"] = statusOf(live)
	}
	values["id"] = cty.UnknownVal(cty.String)
	if metadata := values["metadata"]; metadata.IsKnown() {
		entries := metadata.Index(cty.Zero).AsValueMap()
		id := t.name(entries, req.Address)
		if values["metadata"] = cty.ListVal([]cty.Value{cty.ObjectVal(entries)}); !req.Preview {
			values["id"] = id
		}
	}
	return eval.Response{Value: cty.ObjectVal(values)}, nil
}

// name completes the name and the namespace among the entries of a metadata block, and returns the object's id.
func (t typed) name(metadata map[string]cty.Value, address string) cty.Value {
	name, prefix, namespace := metadata["name"], metadata["generate_name"], metadata["namespace"]
	if name.IsKnown() && eval.Text(name) == "" && !prefix.IsNull() {
		// An object must keep its name from build to build.
		if name = cty.UnknownVal(cty.String); prefix.IsKnown() {
			name = cty.StringVal(prefix.AsString() + spec.Digest(t.env.WorkspaceID + "/" + address)[:5])
		}
	}
	if metadata["name"] = name; t.clusterWide {
		return name
	}
	if !namespace.IsKnown() || !name.IsKnown() {
		return cty.UnknownVal(cty.String)
	}
	metadata["namespace"] = cty.StringVal(cmp.Or(eval.Text(namespace), defaultNamespace))
	return cty.StringVal(eval.Text(metadata["namespace"]) + "/" + eval.Text(name))
}

const defaultNamespace = "default"
