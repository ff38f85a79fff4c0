package engine_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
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
		"a pod with no limits": {pod(""), map[corev1.ResourceName]string{"pods": "1", "limits.memory": "20Gi", "requests.memory": "64Mi", "requests.cpu": "50m", "secrets": "1"}},
		"scratch space":        {pod(`requests = { ephemeral-storage = "70Gi" }`), map[corev1.ResourceName]string{"requests.ephemeral-storage": "70Gi"}},
		"objects that are counted": {
			block("cluster", "") + block("manifest", `content = join("\n---\n", [for kind in ["Service", "Secret", "ConfigMap"] : "{apiVersion: v1, kind: ${kind}, metadata: {name: a}}"])`),
			map[corev1.ResourceName]string{"services": "1", "secrets": "1", "configmaps": "1"},
		},
		"a sidecar": {
			patched(`initContainers = [{ name = "db", image = "db", restartPolicy = "Always", resources = { limits = { memory = "32Gi", cpu = 8 } } }]`),
			map[corev1.ResourceName]string{"limits.memory": "52Gi", "requests.cpu": "8050m"},
		},
		"an init container": {
			patched(`initContainers = [{ name = "a", image = "a", resources = { requests = { memory = "26Gi" } } }]`),
			map[corev1.ResourceName]string{"limits.memory": "26Gi", "requests.memory": "26Gi"},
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

func TestAContainerWithoutALimitMayUseTheWorkspacesRoom(t *testing.T) {
	terraforms := func(kind, resources string) string {
		return `resource "kubernetes_manifest" "web" { manifest = yamldecode(` + strconv.Quote(`{apiVersion: apps/v1, kind: `+kind+`, metadata: {name: web}, spec: {`+
			`selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web, resources: {`+resources+`}}]}}}}`) + ") }\n"
	}
	isolated := func(isolation string) string {
		return block("cluster", "isolation {;"+isolation+";}") + terraforms("Deployment", "")
	}
	const room, fallback = "room of 20Gi in kubernetes_manifest.web", "default of 1Gi in kubernetes_manifest.web"
	for name, c := range map[string]struct{ main, kind, resources, told string }{
		"an agent":              {pod(""), "Deployment", "64Mi-20Gi", "room of 20Gi in workspace_pod."},
		"an agent with a limit": {pod(`limits = { memory = "2Gi" }`), "Deployment", "0-2Gi", ""},
		"Terraform's workload":  {isolated(""), "Deployment", "64Mi-20Gi", room},
		"its request":           {block("cluster", "") + terraforms("Deployment", "requests: {memory: 2Gi}"), "Deployment", "2Gi-20Gi", room},
		"more room":             {isolated(`headroom = { "limits.memory" = "40Gi" }`), "Deployment", "64Mi-40Gi", "room of 40Gi"},
		"a stated default":      {isolated(`default_limits = { memory = "3Gi" }`), "Deployment", "0-0", "default of 3Gi"},
		"a stated quota":        {isolated(`quota = { "limits.memory" = "16Gi" }`), "Deployment", "0-0", fallback},
		"no quota":              {isolated(`resource_quota = false`), "Deployment", "0-0", ""},
		"a pod on every node":   {block("cluster", "") + terraforms("DaemonSet", ""), "DaemonSet", "0-0", fallback},
		"a manifest":            {workloadManifest("Deployment", "", ""), "Deployment", "0-0", "default of 1Gi in workspace_manifest."},
		"the template's own LimitRange": {
			isolated("") + block("manifest", `content = "{apiVersion: v1, kind: LimitRange, metadata: {name: a}}"`), "Deployment", "0-0", fallback,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tried := trial(t, c.main)
			got := objectsOf[appsv1.Deployment](t, render(t, tried), c.kind)[0].Spec.Template.Spec.Containers[0].Resources
			require.Equal(t, c.resources, got.Requests.Memory().String()+"-"+got.Limits.Memory().String())

			var told string
			tried.Log = func(_ proto.LogLevel, line string) {
				if strings.Contains(line, "states no memory limit") {
					told += line
				}
			}
			require.NoError(t, newEngine().Validate(t.Context(), tried))
			require.Contains(t, told, c.told)
			require.Equal(t, c.told == "", told == "")
		})
	}
}

func TestAnEntryUnderItsOtherNameReplacesTheDefault(t *testing.T) {
	hard := objectsOf[corev1.ResourceQuota](t, render(t, trial(t, block("cluster", `isolation { quota = { "count/services" = 500 } }`))), "ResourceQuota")[0].Spec.Hard
	require.NotContains(t, hard, corev1.ResourceServices)
	require.Contains(t, hard, corev1.ResourceSecrets)
}
