package engine_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func workloadManifest(kind, spec, resources string) string {
	return block("cluster", "") + block("manifest", "content = "+strconv.Quote(`{apiVersion: apps/v1, kind: `+kind+`, metadata: {name: web}, spec: {`+spec+
		`selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web, resources: {`+resources+`}}]}}}}`))
}

func TestTheQuotaHasRoomForAllThatTheTemplateRuns(t *testing.T) {
	hard := func(t *testing.T, main string) corev1.ResourceList {
		return objectsOf[corev1.ResourceQuota](t, render(t, trial(t, main)), "ResourceQuota")[0].Spec.Hard
	}
	values := func(text string) string { return block("cluster", "vcluster { values = "+strconv.Quote(text)+" }") }
	empty := hard(t, block("cluster", ""))
	require.Equal(t, "52 24746Mi 55Gi", empty.Pods().String()+" "+empty.Name("limits.memory", "").String()+" "+empty.Name("requests.storage", "").String())

	for name, c := range map[string]struct {
		main string
		// more is what the quota has beyond that of an empty cluster.
		more map[corev1.ResourceName]string
	}{
		"a pod with no limits": {pod(""), map[corev1.ResourceName]string{"pods": "1", "limits.memory": "1Gi", "requests.memory": "64Mi", "requests.cpu": "50m"}},
		"a sidecar": {
			patched(`initContainers = [{ name = "db", image = "db", restartPolicy = "Always", resources = { limits = { memory = "32Gi", cpu = 8 } } }]`),
			map[corev1.ResourceName]string{"limits.memory": "33Gi", "requests.cpu": "8050m"},
		},
		"an init container": {
			patched(`initContainers = [{ name = "a", image = "a", resources = { requests = { memory = "16Gi" } } }]`),
			map[corev1.ResourceName]string{"limits.memory": "16Gi", "requests.memory": "16Gi"},
		},
		"an ephemeral volume": {
			patched(`volumes = [{ name = "a", ephemeral = { volumeClaimTemplate = { spec = { resources = { requests = { storage = "70Gi" } } } } } }]`),
			map[corev1.ResourceName]string{"requests.storage": "70Gi"},
		},
		"30 pods, and 8 more in an update": {workloadManifest("Deployment", "replicas: 30, ", ""), map[corev1.ResourceName]string{"pods": "38", "limits.memory": "38Gi"}},
		"a StatefulSet's claims": {
			workloadManifest("StatefulSet", "replicas: 2, volumeClaimTemplates: [{metadata: {name: a}, spec: {resources: {requests: {storage: 40Gi}}}}], ", ""),
			map[corev1.ResourceName]string{"pods": "2", "requests.storage": "80Gi"},
		},
		"a large control plane": {
			values("controlPlane: {statefulSet: {resources: {limits: {memory: 32Gi}}, persistence: {volumeClaim: {size: 105Gi}}}}"),
			map[corev1.ResourceName]string{"limits.memory": "28Gi", "requests.storage": "100Gi"},
		},
		"three control planes and etcd": {
			values("controlPlane: {statefulSet: {highAvailability: {replicas: 3}}, backingStore: {etcd: {deploy: {enabled: true}}}}"),
			map[corev1.ResourceName]string{"pods": "3", "limits.memory": "9Gi", "requests.storage": "15Gi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := hard(t, c.main)
			for entry, want := range c.more {
				more := got[entry]
				more.Sub(empty[entry])
				require.Equal(t, want, more.String(), entry)
			}
		})
	}
}

func TestTheDefaultsFitWhatTheTemplateStates(t *testing.T) {
	for isolation, want := range map[string]string{
		``:                                      "50m-0 64Mi-1Gi",
		`quota = { "limits.cpu" = 8 }`:          "50m-1 64Mi-1Gi",
		`default_requests = { memory = "2Gi" }`: "50m-0 2Gi-2Gi",
		`default_limits = { cpu = "20m" }`:      "20m-20m 64Mi-1Gi",
	} {
		limits := objectsOf[corev1.LimitRange](t, render(t, trial(t, block("cluster", "isolation {;"+isolation+";}"))), "LimitRange")[0].Spec.Limits[0]
		require.Equal(t, want, limits.DefaultRequest.Cpu().String()+"-"+limits.Default.Cpu().String()+" "+limits.DefaultRequest.Memory().String()+"-"+limits.Default.Memory().String())
	}
}

func TestARequestAboveTheDefaultLimitBecomesTheLimit(t *testing.T) {
	for resources, want := range map[string]string{
		"requests: {memory: 2Gi}": "2Gi", "requests: {memory: 2Gi}, limits: null": "2Gi", "requests: {memory: 2Gi}, limits: {memory: 3Gi}": "3Gi", "requests: {memory: 1Gi}": "0",
	} {
		web := objectsOf[appsv1.Deployment](t, render(t, trial(t, workloadManifest("Deployment", "", resources))), "Deployment")[0]
		require.Equal(t, want, web.Spec.Template.Spec.Containers[0].Resources.Limits.Memory().String(), resources)
	}
}
