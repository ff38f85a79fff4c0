package workspace

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

// Observed returns, by dotted path, the arguments of a block that the workspace
// really has with another value. Under ignore_changes they stand in for the
// template's, as the result of a refresh does in Terraform.
func Observed(r record.Record, blockType string, config cty.Value) map[string]cty.Value {
	o := observation{config: config, differing: map[string]cty.Value{}}
	switch blockType {
	case TypeVolume:
		if volume, ok := r.Volume(o.written("name")); ok {
			o.note("storage_class", volume.StorageClass)
			o.note("access_mode", string(volume.AccessMode))
			if size, err := parseSize(o.written("size")); err != nil || size.Cmp(volume.Size) != 0 {
				o.note("size", volume.Size.String())
			}
		}
	case TypeCluster:
		observeCluster(r, o)
	}
	return o.differing
}

// parseSize refuses a long exponent, which takes minutes to parse.
func parseSize(text string) (resource.Quantity, error) {
	if len(text) > 32 || strings.ContainsAny(strings.TrimSuffix(text, "Ei"), "eE") {
		return resource.Quantity{}, resource.ErrFormatWrong
	}
	return resource.ParseQuantity(text)
}

func observeCluster(r record.Record, o observation) {
	if r.Home.Kind != "" {
		o.note("management_cluster", r.Home.Host)
	}
	if !r.Ran() {
		return
	}
	if login := r.Login; login != nil {
		o.note("existing.namespace", login.Namespace)
		o.note("existing.secret", login.Secret)
		o.note("existing.key", login.Key)
		o.note("existing.server", login.Server)
	}
	chart := r.ControlPlane.Chart
	for path, running := range map[string]string{
		"vcluster.kubernetes_version": r.ControlPlane.KubernetesVersion,
		"vcluster.chart.repo":         chart.Repo, "vcluster.chart.name": chart.Name, "vcluster.chart.version": chart.Version,
	} {
		// Without the argument, a cluster keeps what it runs anyway.
		if written := o.written(path); written != "" && written != "v"+running {
			o.note(path, running)
		}
	}
}

type observation struct {
	config    cty.Value
	differing map[string]cty.Value
}

// written is empty for an argument that is null or not known.
func (o observation) written(path string) string {
	value := o.config
	for name := range strings.SplitSeq(path, ".") {
		if value = value.GetAttr(name); !value.IsKnown() || value.IsNull() {
			return ""
		}
	}
	return value.AsString()
}

func (o observation) note(path, actual string) {
	switch actual {
	case o.written(path):
	case "":
		o.differing[path] = cty.NullVal(cty.String)
	default:
		o.differing[path] = cty.StringVal(actual)
	}
}
