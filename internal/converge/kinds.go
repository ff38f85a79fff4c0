package converge

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// kind is a type of object, by its API version and name.
type kind struct{ apiVersion, name string }

var (
	namespaces   = kind{"v1", "Namespace"}
	secrets      = kind{"v1", "Secret"}
	pods         = kind{"v1", "Pod"}
	events       = kind{"v1", "Event"}
	services     = kind{"v1", "Service"}
	claims       = kind{"v1", "PersistentVolumeClaim"}
	configMaps   = kind{"v1", "ConfigMap"}
	quotas       = kind{"v1", "ResourceQuota"}
	limitRanges  = kind{"v1", "LimitRange"}
	clusterRoles = kind{"rbac.authorization.k8s.io/v1", "ClusterRole"}
	accounts     = kind{"v1", "ServiceAccount"}
	deployments  = kind{"apps/v1", "Deployment"}
	replicaSets  = kind{"apps/v1", "ReplicaSet"}
	statefulSets = kind{"apps/v1", "StatefulSet"}
	adminRoles   = kind{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding"}
	roleBindings = kind{"rbac.authorization.k8s.io/v1", "RoleBinding"}
	vclusters    = kind{workspace.VClusterAPIVersion, workspace.VClusterKind}
)

const (
	clusterGroup = "cluster.x-k8s.io"
	addonsGroup  = "addons.cluster.x-k8s.io"
)

func (k kind) key(namespace, name string) kube.Key {
	return kube.Key{GroupVersionKind: schema.FromAPIVersionAndKind(k.apiVersion, k.name), Namespace: namespace, Name: name}
}

func resourceSets(version string) kind {
	return kind{addonsGroup + "/" + version, "ClusterResourceSet"}
}

func keyOfRef(ref workspace.Ref) kube.Key {
	return kube.Key{GroupVersionKind: ref.GroupVersionKind(), Namespace: ref.Namespace, Name: ref.Name}
}

// clusterAPIVersion returns the newest version of Cluster API that the host serves.
func (w *Workspace) clusterAPIVersion(ctx context.Context) (string, error) {
	return w.client.FirstServed(ctx, schema.GroupKind{Group: clusterGroup, Kind: "Cluster"}, "v1beta2", "v1beta1")
}

func (w *Workspace) clusterKey(version string) kube.Key {
	return kind{clusterGroup + "/" + version, "Cluster"}.key(w.namespace, w.build.ClusterName())
}

// vcluster is what the provisioner reads of the provider's object.
type vcluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		HelmRelease struct {
			Chart  workspace.Chart `json:"chart"`
			Values string          `json:"values"`
		} `json:"helmRelease"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64       `json:"observedGeneration"`
		Initialized        bool        `json:"initialized"`
		Phase              string      `json:"phase"`
		Message            string      `json:"message"`
		Conditions         []condition `json:"conditions"`
	} `json:"status"`
}

// failure returns Helm's error, if its last run failed.
func (v *vcluster) failure() string {
	if v == nil || v.Status.Phase != "Failed" {
		return ""
	}
	return v.Status.Message
}

// deployed says that Helm has installed the spec that the object now has.
func (v *vcluster) deployed() bool {
	return v != nil && v.Status.ObservedGeneration == v.Generation && v.failure() == ""
}

// condition is the part that all of Cluster API's kinds of condition share.
type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// resourceSet is a ClusterResourceSet's status, in either API version.
type resourceSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []condition `json:"conditions"`
		Deprecated struct {
			V1Beta1 struct {
				Conditions []condition `json:"conditions"`
			} `json:"v1beta1"`
		} `json:"deprecated"`
	} `json:"status"`
}
