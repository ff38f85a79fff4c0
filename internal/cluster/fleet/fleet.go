// Package fleet holds the management clusters, and the connections to them that
// all jobs of a process share.
package fleet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Fleet holds the management clusters by name. The default one has the empty name.
type Fleet map[string]*Host

// New returns the default host, and one like it for each named kubeconfig.
func New(options Options, kubeconfigs map[string]string) Fleet {
	fleet := Fleet{"": NewHost(options)}
	for name, path := range kubeconfigs {
		options.Kubeconfig, options.KubeContext = path, ""
		fleet[name] = NewHost(options)
	}
	return fleet
}

// Named returns the names of all but the default one, in order.
func (f Fleet) Named() []string { return slices.Sorted(maps.Keys(f))[1:] }

// InUse returns the names of the management clusters to search. It leaves out the
// default one if that has no kubeconfig and there are others.
func (f Fleet) InUse() []string {
	if _, err := f[""].Config(); err != nil && len(f) > 1 {
		return f.Named()
	}
	return slices.Sorted(maps.Keys(f))
}

// Get returns a host.
func (f Fleet) Get(name string) (*Host, error) {
	if host := f[name]; host != nil {
		return host, nil
	}
	return nil, &report.Failure{
		Cause: report.Unreachable, Object: fmt.Sprintf("Management cluster %q", name), Reason: "the workspace is there, and this provisioner does not know it",
		Remedy: "The operator must add it to --management-clusters.",
	}
}
