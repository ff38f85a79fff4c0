package operate

import (
	"context"
	"errors"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/cluster/vcluster"
	"github.com/coder-vcluster/provisionerd/internal/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// ClusterExam is the management clusters' half of the doctor's checks.
type ClusterExam struct {
	Scope
	WorkspaceRole string
}

func (e ClusterExam) run(ctx context.Context) []Check {
	return slices.Concat(mapParallel(e.Fleet.InUse(), func(name string) []Check {
		checks := e.examine(ctx, e.Fleet[name])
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

	return slices.Concat(
		[]Check{
			check(name, OK, "the API server at %s is ready", address),
			checkServed(ctx, host, "Cluster API", schema.GroupKind{Group: clusterv1.GroupVersion.Group, Kind: "Cluster"}, installProviders, "v1beta2", "v1beta1"),
			checkServed(ctx, host, "ClusterResourceSet", schema.GroupKind{Group: addonsv1.GroupVersion.Group, Kind: "ClusterResourceSet"}, installProviders, "v1beta2", "v1beta1"),
			checkServed(ctx, host, "vcluster provider", vclusterKind().GroupKind(), installProviders, vclusterKind().Version),
		},
		checkControllers(ctx, host),
		[]Check{checkStorage(ctx, host), checkNetwork(ctx, host), checkRights(ctx, host, e.WorkspaceRole)},
	)
}

func vclusterKind() schema.GroupVersionKind { return vcluster.ProviderKind.GroupVersionKind() }

func checkServed(ctx context.Context, host *kube.Client, name string, kind schema.GroupKind, remedy string, versions ...string) Check {
	version, err := host.FirstServed(ctx, kind, versions...)
	switch {
	case errors.Is(err, kube.ErrNotServed):
		return check(name, Failed, "%s is not served in %s", kind, strings.Join(versions, " or ")).mend("%s", remedy)
	case err != nil:
		return check(name, Failed, "%v", err)
	}
	return check(name, OK, "%s is served in %s", kind, version)
}

func checkStorage(ctx context.Context, host *kube.Client) Check {
	const name, annotation = "storage", "storageclass.kubernetes.io/is-default-class"
	classes, err := kube.List[storagev1.StorageClass](ctx, host, kube.Key{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("StorageClass")}, "")
	if err != nil {
		return check(name, Skipped, "%v", err)
	}
	for _, class := range classes {
		if class.Annotations[annotation] == "true" || class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			return check(name, OK, "the default StorageClass is %s", class.Name)
		}
	}
	return check(name, Failed, "there is no default StorageClass, which the default template's volumes need").
		mend("Run `kubectl annotate storageclass NAME %s=true`.", annotation)
}
