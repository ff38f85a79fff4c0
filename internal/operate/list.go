package operate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coder-vcluster/provisionerd/internal/converge"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// A Workspace is a namespace that this program made. Its names are those of its last start.
type Workspace struct {
	ID        string    `json:"workspace_id"`
	Owner     string    `json:"owner"`
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	CoderURL  string    `json:"coder_url"`
	Created   time.Time `json:"created_at"`

	object *corev1.Namespace
}

// A Cluster is a workspace's cluster, and how it fares.
type Cluster struct {
	Workspace
	State             converge.State `json:"state"`
	KubernetesVersion string         `json:"kubernetes_version"`
	Troubles          []string       `json:"troubles"`
}

// List returns every workspace's cluster, by owner and name.
func List(ctx context.Context, host *kube.Client) ([]Cluster, error) {
	found, err := workspaces(ctx, host)
	if err != nil {
		return nil, err
	}
	clusters := mapParallel(found, func(w Workspace) Cluster {
		seen := converge.Inspect(ctx, host, w.object)
		return Cluster{w, seen.State, seen.KubernetesVersion, append([]string{}, seen.Troubles...)}
	})
	return clusters, ctx.Err()
}

func workspaces(ctx context.Context, host *kube.Client) ([]Workspace, error) {
	selector := labels.FormatLabels(map[string]string{workspace.LabelManagedBy: workspace.ManagedBy})
	namespaces, err := kube.List[corev1.Namespace](ctx, host, kube.Key{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace")}, selector)
	var found []Workspace
	for _, namespace := range namespaces {
		// A namespace that only bears a workspace's labels is somebody's copy.
		if id := namespace.Labels[workspace.LabelWorkspaceID]; namespace.Name == workspace.HostNamespace(id) {
			found = append(found, Workspace{
				ID: id, Namespace: namespace.Name, Created: namespace.CreationTimestamp.UTC(), object: namespace,
				Owner:    namespace.Annotations[workspace.AnnotationOwner],
				Name:     namespace.Annotations[workspace.AnnotationWorkspace],
				CoderURL: namespace.Annotations[workspace.AnnotationCoderURL],
			})
		}
	}
	slices.SortStableFunc(found, func(a, b Workspace) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) })
	return found, err
}

func mapParallel[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, one := range all {
		group.Go(func() error {
			converted[i] = convert(one)
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
	return converted
}
