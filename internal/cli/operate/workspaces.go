package operate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A Workspace is one that has something in a management cluster. Its names are those of its last start.
type Workspace struct {
	ID    string `json:"workspace_id"`
	Owner string `json:"owner"`
	Name  string `json:"name"`
	// Host is empty for the default management cluster.
	Host      string    `json:"management_cluster"`
	Namespace string    `json:"namespace"`
	CoderURL  string    `json:"coder_url"`
	Created   time.Time `json:"created_at"`
	// Spare is "waiting" for a spare, "hit" for a workspace that took one, and "miss" for one that found none.
	Spare string `json:"spare,omitempty"`

	// own is the namespace, unless it is shared.
	own *corev1.Namespace
}

// Place returns the namespace, after the management cluster if that has a name.
func (w Workspace) Place() string {
	if w.Host == "" {
		return w.Namespace
	}
	return w.Host + "/" + w.Namespace
}

func (w Workspace) layout() spec.Layout {
	home := spec.Home{Host: w.Host, Namespace: w.Namespace, ClusterID: w.ID}
	if w.own != nil {
		home.ClusterID = spec.ClusterIDOf(w.own)
	}
	return spec.Layout{WorkspaceID: w.ID, Home: home}
}

// Waiting is the [Workspace.Spare] of a cluster that no workspace has taken.
const Waiting = "waiting"

func spareUse(labels map[string]string) string {
	switch {
	case labels[spec.LabelSparePool] != "":
		return Waiting
	case labels[spec.LabelSpareID] != "":
		return "hit"
	case labels[spec.LabelSpareMissed] != "":
		return "miss"
	}
	return ""
}

// workspaces returns those of the management clusters that answer, by owner and name.
func (e Scope) workspaces(ctx context.Context) ([]Workspace, error) {
	found, err := gather(e.Fleet, func(name string) ([]Workspace, error) {
		client, _, err := reach(ctx, e.Fleet[name])
		if err != nil {
			return nil, err
		}
		defer client.Close()
		found, err := withOwnNamespace(ctx, client, name)
		if apierrors.IsForbidden(err) && len(e.GivenNamespaces) > 0 {
			err = nil // An account with rights in those alone has made no namespace.
		}
		for _, namespace := range e.GivenNamespaces {
			more, failure := inSharedNamespace(ctx, client, name, namespace)
			found, err = append(found, more...), errors.Join(err, failure)
		}
		return found, err
	})
	slices.SortStableFunc(found, func(a, b Workspace) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name)) })
	return found, err
}

func withOwnNamespace(ctx context.Context, client *kube.Client, host string) ([]Workspace, error) {
	key := kube.Key{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace")}
	namespaces, err := kube.List[corev1.Namespace](ctx, client, key, spec.LabelManagedBy+"="+spec.ManagedBy+",!"+spec.LabelProbe)
	var found []Workspace
	for _, namespace := range namespaces {
		if spec.IsHostNamespace(namespace) {
			found = append(found, Workspace{
				ID: namespace.Labels[spec.LabelWorkspaceID], Spare: spareUse(namespace.Labels), Host: host, Namespace: namespace.Name, Created: namespace.CreationTimestamp.UTC(), own: namespace,
				Owner:    namespace.Annotations[spec.AnnotationOwner],
				Name:     namespace.Annotations[spec.AnnotationWorkspace],
				CoderURL: namespace.Annotations[spec.AnnotationCoderURL],
			})
		}
	}
	return found, err
}

func inSharedNamespace(ctx context.Context, client *kube.Client, host, namespace string) ([]Workspace, error) {
	key := kube.Key{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Namespace: namespace}
	secrets, err := kube.List[corev1.Secret](ctx, client, key, spec.LabelRecord)
	var found []Workspace
	for _, secret := range secrets {
		var record record.Record
		_ = json.Unmarshal(secret.Data[spec.RecordEntry], &record) // Its inspection tells of a damaged one.
		w := Workspace{
			ID: secret.Labels[spec.LabelWorkspaceID], Host: host, Namespace: namespace, Created: secret.CreationTimestamp.UTC(),
			Owner: record.Owner, Name: record.Name, CoderURL: record.CoderURL,
		}
		if secret.Name == w.layout().HostName(spec.RecordSecret) {
			found = append(found, w)
		}
	}
	return found, err
}
