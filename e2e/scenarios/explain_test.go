package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// A failure is a change to the minimal template, and the object, reason and remedy that the build must tell.
type failure struct {
	block, lines string
	told         [3]string
	// deadline says that the trouble might heal, so that only the template's deadline ends the wait.
	deadline bool
}

func (f failure) check(t *testing.T, w *harness.Workspace, options ...harness.Option) {
	t.Helper()
	told := w.Begin(t, harness.Start, options...).Fail(t).Told()
	for _, part := range f.told {
		require.Contains(t, told, part)
	}
	if f.deadline {
		require.Contains(t, told, "Timed out")
	} else {
		require.NotContains(t, told, "Timed out")
	}
}

// word gets a mistake past a push, which only warns of one that depends on a parameter.
const word = `
data "coder_parameter" "word" {
  name    = "word"
  default = "nonsense"
  mutable = true
}`

func TestControlPlaneFailuresAreExplained(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]failure{
		"Helm values": {
			lines: `vcluster { values = "${data.coder_parameter.word.value}: true" }`,
			told:  [3]string{"vcluster", "nonsense", "Correct the chart or values"},
		},
		"storage class": {
			lines: `vcluster { values = yamlencode({ controlPlane = { statefulSet = { persistence = { volumeClaim = { storageClass = "absent" } } } } }) }`,
			told:  [3]string{"/data-workspace-0", `ProvisioningFailed: storageclass.storage.k8s.io "absent" not found`, "Name a StorageClass"},
		},
		"image": {
			lines: `registry_mirror = "mirror.invalid"`,
			told:  [3]string{"/workspace-0", "mirror.invalid/loft-sh/kubernetes", "registry_mirror"},
		},
		"quota": {
			lines: `isolation { quota = { "requests.memory" = "100Mi" } }`,
			told:  [3]string{"StatefulSet coder-", "exceeded quota", "raise quota"},
		},
		"pod security": {
			lines: `vcluster { values = yamlencode({ controlPlane = { statefulSet = { security = { containerSecurityContext = { privileged = true, allowPrivilegeEscalation = true } } } } }) }`,
			told:  [3]string{"StatefulSet coder-", "violates PodSecurity", "pod_security"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			template := env.Push(t, harness.Minimal().With("word.tf", word).Insert(t, "workspace_cluster.main", f.lines))
			w := template.Workspace(t)
			f.check(t, w)
			template.Push(t, harness.Minimal())
			w.Start(t, harness.Update)
			require.Equal(t, "mended", w.Run(t, "echo mended"))
		})
	}
}

func TestPodFailuresAreExplained(t *testing.T) {
	t.Parallel()
	const pod = "workspace_pod.dev"
	template := env.Push(t, harness.Minimal())
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")

	for _, f := range []failure{
		{
			block: pod, lines: `patch = yamlencode({ spec = { containers = [{ name = "dev", image = "registry.invalid/absent" }] } })`,
			told: [3]string{"Pod coder/dev-", "registry.invalid/absent", "Check the pod's image"},
		},
		{
			block: pod, lines: `patch = yamlencode({ spec = { initContainers = [{ name = "setup", image = var.image, command = ["sh", "-c", "exit 3"] }] } })`,
			told: [3]string{"Pod coder/dev-", "CrashLoopBackOff: container setup exits with code 3", "kubectl logs --previous"},
		},
		{
			block: "workspace_cluster.main", lines: `isolation { quota = { pods = "2" } }`,
			told: [3]string{"Pod coder/dev-", "exceeded quota", "raise quota"},
		},
		{
			block: pod, lines: `patch = yamlencode({ spec = { nodeSelector = { pool = "none" } } })`, deadline: true,
			told: [3]string{"Pod coder/dev-", "didn't match Pod's node affinity/selector", "Add a node that fits"},
		},
		{
			block: pod, lines: `patch = yamlencode({ spec = { restartPolicy = data.coder_parameter.word.value } })`,
			told: [3]string{"main.tf:", "Kubernetes would refuse this", "Use Always"},
		},
	} {
		source := harness.Minimal().With("word.tf", word).Insert(t, f.block, f.lines)
		if f.deadline {
			source = source.Insert(t, "workspace_cluster.main", `timeouts { start = "20s" }`)
		}
		template.Push(t, source)
		f.check(t, w, harness.Update)
	}
	// What refuses a start does not refuse a stop.
	require.NotContains(t, w.Stop(t).Log(), "Kubernetes would refuse this")
	template.Push(t, harness.Minimal())
	w.Start(t, harness.Update)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
}

func TestRejectedAgentIsExplained(t *testing.T) {
	t.Parallel()
	f := failure{told: [3]string{"Deployment coder/dev", "spec.template.spec.dnsConfig", "Correct the object in the template"}}
	if env.Serves(t, harness.Clusters) {
		f.told[0], f.told[2] = "ClusterResourceSet coder-", "Correct the workspace_pod"
	}
	f.check(t, env.Push(t, harness.Minimal().Insert(t, "workspace_pod.dev", `patch = yamlencode({ spec = { dnsPolicy = "None" } })`)).Workspace(t))
}

func TestVolumeWithoutAStorageClassIsExplained(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal().Insert(t, "workspace_volume.home", `storage_class = "absent"`))
	w := template.Workspace(t)
	failure{told: [3]string{"/home-x-coder-x-workspace", `"absent" not found`, "Name a StorageClass"}}.check(t, w)

	// It never held anything, so the correction is no change of a volume's class.
	template.Push(t, harness.Minimal())
	w.Start(t, harness.Update)
	require.Equal(t, "mended", w.Run(t, "echo mended >~/file && cat ~/file"))
}

func TestDeleteNamesWhatBlocksIt(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", `timeouts { delete = "40s" }`)).Workspace(t)
	w.Start(t)
	hold := func(finalizers string) {
		env.Host.Apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: "+w.Namespace+", finalizers: ["+finalizers+"]}}")
	}
	hold("example.com/never")
	require.Contains(t, w.Begin(t, harness.Delete).Fail(t).Told(), "example.com/never")
	// The record has gone with the namespace's other objects, and the template's timeout still holds.
	require.Regexp(t, `(?s)Timed out after [34]\ds .*example.com/never`, w.Begin(t, harness.Delete).Fail(t).Told())

	hold("")
	w.Delete(t)
	require.Empty(t, w.Leftovers(t))
}
