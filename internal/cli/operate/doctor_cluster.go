package operate

import (
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spares"
)

// ClusterExam is the management clusters' half of the doctor's checks.
type ClusterExam struct {
	Scope
	WorkspaceRole string
	// ChartRepos are the repositories that templates may name, if the operator limits those.
	ChartRepos []string
	// ProbeImage runs the pods that try NetworkPolicies, unless ReadOnly leaves them out.
	ProbeImage string
	ReadOnly   bool
}

func (e ClusterExam) run(ctx context.Context) []Check {
	return slices.Concat(mapParallel(e.Fleet.InUse(), func(name string) []Check {
		reading, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		checks := e.examine(reading, e.Fleet[name])
		if checks[0].Status == OK {
			checks = append(checks, checkSpares(reading, spares.Stock{Fleet: e.Fleet, Host: name})...)
			if e.ReadOnly {
				checks = append(checks, check(enforcementCheck, Skipped, "trying them needs two pods, which --read-only forbids"))
			} else {
				checks = append(checks, checkEnforcement(ctx, e.Fleet[name], e.WorkspaceRole, e.ProbeImage))
			}
		}
		for i := range checks {
			checks[i].Host = name
		}
		return checks
	})...)
}

func (e ClusterExam) examine(ctx context.Context, cluster *fleet.Host) []Check {
	const name = "Kubernetes"
	host, address, err := reach(ctx, cluster)
	if err != nil {
		return []Check{check(name, Failed, "%v", err)}
	}
	defer host.Close()

	ofInstaller, builtIn := checkInstaller(ctx, host, cluster.Options, e.ChartRepos)
	return slices.Concat(
		[]Check{check(name, OK, "the API server at %s is ready", address)},
		ofInstaller,
		[]Check{checkStorage(ctx, host), checkNetwork(ctx, host), checkPolicies(ctx, host), checkRights(ctx, host, e.WorkspaceRole, builtIn)},
	)
}

func checkStorage(ctx context.Context, host *kube.Client) Check {
	const name = "storage"
	classes, err := kube.List[storagev1.StorageClass](ctx, host, kube.StorageClasses.Key("", ""), "")
	if err != nil {
		return check(name, Skipped, "%v", err)
	}
	for _, class := range classes {
		if kube.IsDefaultClass(class) {
			return check(name, OK, "the default StorageClass is %s", class.Name)
		}
	}
	return check(name, Failed, "there is no default StorageClass, which the default template's volumes need").
		mend("Run `kubectl annotate storageclass NAME %s=true`.", kube.DefaultClassAnnotation)
}
