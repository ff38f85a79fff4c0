package converge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

// Fleet holds the management clusters by name. The default one's is empty.
type Fleet map[string]*Host

// NewFleet returns the default host, and one like it for each named kubeconfig.
func NewFleet(options Options, kubeconfigs map[string]string) Fleet {
	fleet := Fleet{"": NewHost(options)}
	for name, path := range kubeconfigs {
		options.Kubeconfig, options.KubeContext = path, ""
		fleet[name] = NewHost(options)
	}
	return fleet
}

// Named returns the names of all but the default one, in order.
func (f Fleet) Named() []string { return slices.Sorted(maps.Keys(f))[1:] }

// InUse returns the names of those to look at. Beside named ones, the operator need not have a default one.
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

// searchPatience bounds the look at the other hosts, so that one that is down holds up no build.
const searchPatience = 1500 * time.Millisecond

// Open opens a workspace where its build expects it.
func (f Fleet) Open(ctx context.Context, build Build, reporter *report.Reporter) (*Workspace, error) {
	host, err := f.Get(build.Host)
	if err != nil {
		return nil, err
	}
	return host.Open(ctx, build, reporter)
}

// Locate returns the host that has a workspace whose state is lost, or else the one that its build expects.
func (f Fleet) Locate(ctx context.Context, build Build) string {
	ctx, cancel := context.WithTimeout(ctx, searchPatience)
	defer cancel()
	found := make(chan string, len(f))
	var searches sync.WaitGroup
	for name, host := range f {
		if name != build.Host {
			searches.Go(func() {
				if w, err := host.Open(ctx, build, report.New(report.Discard)); err == nil && w.existed {
					found <- name
				}
			})
		}
	}
	searches.Wait()
	if len(found) > 0 {
		return <-found
	}
	return build.Host
}
