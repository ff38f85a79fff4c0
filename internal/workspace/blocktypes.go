package workspace

import (
	"context"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/eval"
)

// Facts is what only the cluster can tell.
type Facts struct {
	Endpoint   string
	Kubeconfig string
}

// Types returns the workspace_* block types for one evaluation. With nil facts
// the cluster's endpoint and kubeconfig are unknown.
func Types(workspaceID string, facts *Facts) eval.Types {
	cluster := map[string]cty.Value{
		"namespace":  cty.StringVal(HostNamespace(workspaceID)),
		"endpoint":   cty.UnknownVal(cty.String),
		"kubeconfig": cty.UnknownVal(cty.String),
	}
	if facts != nil {
		cluster["endpoint"] = cty.StringVal(facts.Endpoint)
		cluster["kubeconfig"] = cty.StringVal(facts.Kubeconfig)
	}
	return eval.Types{
		{Mode: eval.Managed, Name: TypeCluster}:  blockType{clusterSchema(), workspaceID, cluster},
		{Mode: eval.Managed, Name: TypeVolume}:   blockType{volumeSchema(), workspaceID, nil},
		{Mode: eval.Managed, Name: TypePod}:      blockType{podSchema(), workspaceID, nil},
		{Mode: eval.Managed, Name: TypeManifest}: blockType{manifestSchema(), workspaceID, nil},
	}
}

// blockType only fills in results. Arguments are checked by [Decode], which
// sees all blocks together.
type blockType struct {
	schema      *eval.Schema
	workspaceID string
	results     map[string]cty.Value
}

func (b blockType) Schema() *eval.Schema { return b.schema }

func (b blockType) Evaluate(_ context.Context, req *eval.Request) (eval.Response, error) {
	values := req.Config.AsValueMap()
	values["id"] = cty.StringVal(uuid.NewSHA1(uuid.NameSpaceURL, []byte(b.workspaceID+"/"+req.Address)).String())
	for name, value := range b.results {
		values[name] = value
	}
	return eval.Response{Value: cty.ObjectVal(values)}, nil
}
