package workspace

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// Values are Helm values: a tree of JSON's types.
type Values map[string]any

// ParseValues reads Helm values that the provisioner has stored.
func ParseValues(text string) (Values, error) { return document.Reader{}.Mapping([]byte(text)) }

// String returns the values as YAML.
func (v Values) String() string { return string(must(document.YAML(v))) }

func (v Values) get(path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(v, strings.Split(path, ".")...)
	return value
}

// setDefault sets the value at a dotted path, unless the template has set it
// or put something other than a map on the way there.
func (v Values) setDefault(path string, value any) {
	keys := strings.Split(path, ".")
	if _, found, err := unstructured.NestedFieldNoCopy(v, keys...); !found && err == nil {
		v.set(path, value)
	}
}

func (v Values) set(path string, value any) {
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

// prepend adds to a list. Coming first, a flag yields to the template's own.
func (v Values) prepend(path string, element any) {
	list, _ := v.get(path).([]any)
	v.set(path, append([]any{element}, list...))
}

const replicasPath = "controlPlane.statefulSet.highAvailability.replicas"

// Replicas returns the number of control plane pods.
func (v Values) Replicas() int64 {
	if replicas, ok := v.get(replicasPath).(int64); ok {
		return replicas
	}
	return 1
}

// SetReplicas sets the number of control plane pods.
func (v Values) SetReplicas(replicas int64) { v.set(replicasPath, replicas) }

// Embedded says whether the cluster's objects live on the control plane's own volume.
func (v Values) Embedded() bool { return strings.HasSuffix(v.store(), ".embedded") }

func (v Values) store() string {
	for _, store := range []string{"database.external", "etcd.embedded", "etcd.external", "etcd.deploy"} {
		if v.get("controlPlane.backingStore."+store+".enabled") == true {
			return store
		}
	}
	return "database.embedded"
}

const mappingRemedy = "Write a YAML mapping, as yamlencode({...}) does."

func decodeValues(b body, secrets []string) Values {
	text := b.text("values")
	if b.marked("values").IsMarked() || slices.ContainsFunc(secrets, func(s string) bool { return s != "" && strings.Contains(text, s) }) {
		b.invalid("values", `The values hold something sensitive, and the vcluster provider writes them to its log. Put it in a Secret with a workspace_manifest whose target is "host", and name that Secret here.`)
		return Values{}
	}
	fields, err := b.mapping("values")
	if err != nil {
		b.unreadable("values", err, mappingRemedy)
		return Values{}
	}
	values := Values(fields)
	for _, path := range []string{"controlPlane.distro.k8s.version", "controlPlane.distro.k8s.image.tag"} {
		if values.get(path) != nil {
			b.invalid("values", "%s would bypass the check against downgrades. Set kubernetes_version instead.", path)
		}
	}
	if values.get("controlPlane.distro.k3s.enabled") == true {
		b.invalid("values", "The k3s distribution is not supported. Remove controlPlane.distro.k3s.")
	}
	if enabled := values.get(persistencePath); enabled != nil && enabled != true {
		b.invalid("values", "Without its volume the control plane would lose the cluster at every stop. Remove %s.", persistencePath)
	}
	if values.Replicas() < 1 {
		b.invalid("values", "The control plane needs a pod. Remove %s.", replicasPath)
	}
	return values
}

const persistencePath = "controlPlane.statefulSet.persistence.volumeClaim.enabled"

// helmValues lays the template's values over the defaults. What it returns for
// an existing cluster must never change, since that restarts the control plane.
func helmValues(cluster Cluster, publicHost string) Values {
	v := Values(runtime.DeepCopyJSON(cluster.VCluster.Values))
	v.set("controlPlane.distro.k8s.enabled", true)
	v.set("controlPlane.distro.k8s.image.tag", "v"+cluster.VCluster.KubernetesVersion)
	v.set(persistencePath, true)

	v.setDefault("controlPlane.statefulSet.image.repository", "loft-sh/vcluster-oss")
	v.setDefault("telemetry.enabled", false)
	if !cluster.VCluster.Chart.refuses(snapshotRulesPath) {
		// These rules need a ClusterRole on the host, and only snapshots use them.
		v.setDefault(snapshotRulesPath+".enabled", false)
	}
	if cluster.Isolation.PodSecurity == baseline {
		v.setDefault("policies.podSecurityStandard", baseline)
	}

	// The chart (0.31 to 0.36) probes every 6 s, and copies Kubernetes' binaries with a
	// tenth of a core. Both cost seconds at every start.
	v.setDefault("controlPlane.statefulSet.probes.startupProbe.periodSeconds", int64(1))
	v.setDefault("controlPlane.statefulSet.probes.startupProbe.failureThreshold", int64(1800))
	v.setDefault("controlPlane.statefulSet.probes.readinessProbe.periodSeconds", int64(1))
	v.setDefault("controlPlane.statefulSet.probes.readinessProbe.failureThreshold", int64(120))
	v.setDefault("controlPlane.distro.k8s.resources.limits.cpu", "2")
	// At 20 requests a second, its controllers would queue for their tokens for seconds.
	v.prepend("controlPlane.distro.k8s.controllerManager.extraArgs", "--kube-api-burst=400")
	if v.Replicas() == 1 {
		// A woken controller manager would wait 15 s for its own old lease.
		v.prepend("controlPlane.distro.k8s.controllerManager.extraArgs", "--leader-elect=false")
	}
	// The cluster has no StorageClasses, so this plugin would refuse to grow any
	// volume. The host's own still decides.
	v.prepend("controlPlane.distro.k8s.apiServer.extraArgs", "--disable-admission-plugins=PersistentVolumeClaimResize")

	if publicHost != "" {
		v.prepend("controlPlane.proxy.extraSANs", publicHost)
	}
	if cluster.RegistryMirror != "" {
		v.setDefault("controlPlane.advanced.defaultImageRegistry", cluster.RegistryMirror)
	}
	if len(cluster.PullSecrets) > 0 {
		// The chart hands these to the synced pods' service account too.
		v.prepend("controlPlane.advanced.serviceAccount.imagePullSecrets", map[string]any{"name": pullSecretName})
	}
	if len(cluster.VCluster.NodeSelector) > 0 {
		v.setDefault("controlPlane.statefulSet.scheduling.nodeSelector", cluster.VCluster.NodeSelector)
	}
	if len(cluster.VCluster.Tolerations) > 0 {
		v.setDefault("controlPlane.statefulSet.scheduling.tolerations", cluster.VCluster.Tolerations)
	}
	return v
}
