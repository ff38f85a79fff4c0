package spec

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// Values are Helm values: a tree of JSON's types.
type Values map[string]any

// ParseValues reads Helm values that the provisioner has stored.
func ParseValues(text string) (Values, error) { return document.Reader{}.Mapping([]byte(text)) }

// String returns the values as YAML.
func (v Values) String() string { return string(document.Must(document.YAML(v))) }

func (v Values) Get(path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(v, strings.Split(path, ".")...)
	return value
}

// SetDefault sets the value at a dotted path, unless the template has set it
// or put something other than a map on the way there.
func (v Values) SetDefault(path string, value any) {
	keys := strings.Split(path, ".")
	if _, found, err := unstructured.NestedFieldNoCopy(v, keys...); !found && err == nil {
		v.Set(path, value)
	}
}

func (v Values) Set(path string, value any) {
	keys := strings.Split(path, ".")
	node := map[string]any(v)
	for _, key := range keys[:len(keys)-1] {
		child, ok := node[key].(map[string]any)
		if !ok {
			child = map[string]any{}
			node[key] = child
		}
		node = child
	}
	node[keys[len(keys)-1]] = value
}

// Prepend adds an element at the start of a list. Of two equal flags the later wins, so the template's own does.
func (v Values) Prepend(path string, element any) {
	list, _ := v.Get(path).([]any)
	v.Set(path, append([]any{element}, list...))
}

// ReplicasPath is the Helm value with the number of control plane pods.
const ReplicasPath = "controlPlane.statefulSet.highAvailability.replicas"

// Replicas returns the number of control plane pods.
func (v Values) Replicas() int64 {
	if replicas, ok := v.Get(ReplicasPath).(int64); ok {
		return replicas
	}
	return 1
}

// SetReplicas sets the number of control plane pods.
func (v Values) SetReplicas(replicas int64) { v.Set(ReplicasPath, replicas) }

// Embedded says whether the cluster's objects live on the control plane's own volume.
func (v Values) Embedded() bool { return strings.HasSuffix(v.Store(), ".embedded") }

// Store names the database in which the cluster keeps its objects. The name is stored in the record.
func (v Values) Store() string {
	for _, store := range []string{"database.external", "etcd.embedded", "etcd.external", "etcd.deploy"} {
		if v.Get("controlPlane.backingStore."+store+".enabled") == true {
			return store
		}
	}
	return "database.embedded"
}

// PersistencePath is the Helm value that gives the control plane a volume.
const PersistencePath = "controlPlane.statefulSet.persistence.volumeClaim.enabled"

// The Helm values with the control plane's image, the API server's flags, and the containers' resources.
const (
	ImagePath                 = "controlPlane.statefulSet.image.repository"
	APIServerArgsPath         = "controlPlane.distro.k8s.apiServer.extraArgs"
	ControlPlaneResourcesPath = "controlPlane.statefulSet.resources"
	EtcdResourcesPath         = "controlPlane.backingStore.etcd.deploy.statefulSet.resources"
)

// Resources returns the requests and limits at a path. It passes over what it cannot read, which the API server refuses.
func (v Values) Resources(path string) (resources corev1.ResourceRequirements) {
	if _, err := workload.Decode(v.Get(path), &resources); err != nil {
		return corev1.ResourceRequirements{}
	}
	return resources
}

const (
	storeDeployedEtcd = "etcd.deploy"
	etcdReplicasPath  = "controlPlane.backingStore.etcd.deploy.statefulSet.highAvailability.replicas"
)

// StoreOwner names the StatefulSet whose claims hold the cluster's objects. It is
// empty if they are kept outside the workspace's namespace.
func (v Values) StoreOwner() string {
	switch {
	case v.EtcdReplicas() > 0:
		return EtcdName
	case v.Embedded():
		return ClusterName
	}
	return ""
}

// EtcdReplicas returns the number of pods of the etcd that the chart deploys, or 0.
func (v Values) EtcdReplicas() int64 {
	if v.Store() != storeDeployedEtcd || v.Get("controlPlane.backingStore.etcd.deploy.statefulSet.enabled") == false {
		return 0
	}
	replicas, _ := v.Get(etcdReplicasPath).(int64)
	return cmp.Or(replicas, 1)
}

// ScaleToZero makes a Helm run start no pod.
func (v Values) ScaleToZero() {
	if v.EtcdReplicas() > 0 {
		v.Set(etcdReplicasPath, int64(0))
	}
	v.SetReplicas(0)
}

// DeploysDNS says whether the cluster's DNS is a Deployment in it.
func (v Values) DeploysDNS() bool {
	return v.Get("controlPlane.coredns.enabled") != false && v.Get("controlPlane.coredns.embedded") != true
}

// SetDefaults adds entries to the map at a path, unless the template has set them. Their keys may hold dots.
func (v Values) SetDefaults(path string, entries map[string]string) {
	if len(entries) == 0 {
		return
	}
	v.SetDefault(path, map[string]any{})
	present, _ := v.Get(path).(map[string]any)
	for key, value := range entries {
		if _, set := present[key]; !set && present != nil {
			present[key] = value
		}
	}
}

// Text returns the string at a path, or "".
func (v Values) Text(path string) string {
	text, _ := v.Get(path).(string)
	return text
}
