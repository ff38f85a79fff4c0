// Package kinds maps the name of a kind of cluster to the package that implements it.
package kinds

import (
	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/capi"
	"github.com/coder-vcluster/provisionerd/internal/cluster/existing"
	"github.com/coder-vcluster/provisionerd/internal/cluster/imported"
	"github.com/coder-vcluster/provisionerd/internal/cluster/vcluster"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Of returns a kind's implementation.
func Of(kind spec.Kind) cluster.Kind {
	switch kind {
	case spec.KindClusterAPI:
		return capi.Kind{}
	case spec.KindExisting:
		return existing.Kind{}
	case spec.KindImported:
		return imported.Kind{}
	default:
		return vcluster.Kind{}
	}
}
