package workspace

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decodeReset says whether the owner has asked this build for a reset. The argument names
// a parameter, and is no condition, so that no template can reset a cluster at every start.
func decodeReset(b body, result *eval.Result, cluster spec.Cluster) bool {
	const argument = "reset_parameter"
	name := b.text(argument)
	if name == "" || cluster.Kind != spec.KindVCluster {
		return false
	}
	if cluster.VCluster.Values.StoreOwner() == "" {
		b.invalid(argument, "The vcluster's values keep its objects in an external database, which a reset cannot empty. Remove %s.", argument)
		return false
	}
	for _, instance := range result.Instances {
		if instance.Block.Type != "coder_parameter" {
			continue
		}
		parameter, _ := instance.Value.UnmarkDeep()
		has := func(attribute string, value cty.Value) bool { return parameter.GetAttr(attribute).RawEquals(value) }
		if !has("name", cty.StringVal(name)) {
			continue
		}
		if !has("ephemeral", cty.True) || !has("type", cty.StringVal("bool")) || !has("default", cty.StringVal("false")) {
			b.invalid(argument, `%s could reset the cluster at a start that did not ask for it. Give it type = "bool", default = false and ephemeral = true.`, instance.Address)
			return false
		}
		return has("value", cty.StringVal("true"))
	}
	b.invalid(argument, "No coder_parameter is named %q. Write %s = data.coder_parameter.NAME.name.", name, argument)
	return false
}
