package sandboxed

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// exhaustive says that `make faults` runs the tests, and not `make test`.
func exhaustive() bool { return os.Getenv("FAULTS") == "all" }

func versioned(t *testing.T, version string) harness.Source {
	return harness.Minimal().Insert(t, "workspace_pod.dev", fmt.Sprintf("env = { VERSION = %q }", version)).With("manifest.tf", fmt.Sprintf(`
resource "workspace_manifest" "settings" {
  content = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "settings-%s" } })
}`, version))
}

// A phase is a transition from a known point.
type phase struct {
	name       string
	setup      harness.Setup
	before     []codersdk.WorkspaceTransition
	transition codersdk.WorkspaceTransition
	// refuseAt and killAt are the writes at which `make test` fails and kills it, if any.
	refuseAt, killAt write
}

var transitions = []codersdk.WorkspaceTransition{harness.Start, harness.Stop, harness.Delete}

// prepare brings a new workspace to the phase's starting point, and returns what identifies its data.
func (p phase) prepare(t *testing.T) (*rig, map[string]types.UID) {
	r := newRig(t, p.setup, versioned(t, "one"))
	var identity map[string]types.UID
	for _, transition := range p.before {
		if r.must(transition); transition == harness.Start {
			r.Run(t, "echo kept >~/file")
			identity = r.Identity(t)
		}
	}
	switch p.name {
	case "update":
		r.template.Push(t, versioned(t, "two").Replace(t, `"1Gi"`, `"2Gi"`))
	case "upgrade":
		r.template.Push(t, versioned(t, "two").Insert(t, "workspace_cluster.main", `vcluster { kubernetes_version = "1.34.4" }`))
	}
	return r, identity
}

// The controllers of Cluster API and of the provider need real clusters, so `make test` tries a few writes here. matrix_test.go has all the others.
func TestTransitionsConvergeBesideControllersAfterAFault(t *testing.T) {
	t.Parallel()
	phases := []phase{
		{"create", harness.WithProvider, nil, harness.Start, "apply clusterresourcesets/storage", ""},
		{"update", harness.WithClusterAPI, transitions[:1], harness.Start, "", "patch persistentvolumeclaims/home"},
		{"create", harness.WithClusterAPI, nil, harness.Start, "apply workspaceclusters/workspace", ""},
		{"delete", harness.WithProvider, transitions[:1], harness.Delete, "", "delete clusters/workspace"},
	}
	if exhaustive() {
		for _, setup := range []harness.Setup{harness.WithProvider, harness.WithClusterAPI} {
			phases = append(phases,
				phase{name: "stop", setup: setup, before: transitions[:1], transition: harness.Stop},
				phase{name: "wake", setup: setup, before: transitions[:2], transition: harness.Start},
				phase{name: "upgrade", setup: setup, before: transitions[:1], transition: harness.Start})
		}
		phases = append(phases, phase{name: "delete", setup: harness.WithClusterAPI, before: transitions[:1], transition: harness.Delete})
	}
	for i, p := range phases {
		t.Run(p.name+", "+p.setup.Name, func(t *testing.T) {
			t.Parallel()
			run := func(f fault, at point, next codersdk.WorkspaceTransition) {
				t.Run(subtestName(fmt.Sprintf("%s at %s, then %s", f, at, next)), func(t *testing.T) {
					t.Parallel()
					p.check(t, f, at, next)
				})
			}
			if !exhaustive() {
				if p.refuseAt != "" {
					run(refused, p.refuseAt, transitions[(i+1)%3])
				}
				if p.killAt != "" {
					run(killed, p.killAt, transitions[(i+2)%3])
				}
				return
			}
			r, _ := p.prepare(t)
			_, writes, _ := r.buildWithFault("", nil, p.transition, harness.Update)
			t.Logf("%s makes %d writes: %q", p.name, len(writes), writes)
			for i := range writes {
				for _, next := range transitions {
					run(refused, nth(i+1), next)
					run(killed, nth(i+1), next)
				}
			}
		})
	}
}

// subtestName drops the slashes, at which -run would split the name.
func subtestName(text string) string { return strings.ReplaceAll(text, "/", " ") }

func (p phase) check(t *testing.T, f fault, at point, next codersdk.WorkspaceTransition) {
	r, identity := p.prepare(t)
	faulty, writes, reached := r.buildWithFault(f, at, p.transition, harness.Update)
	t.Logf("the build's writes: %q", writes)
	if !reached {
		require.True(t, exhaustive(), "the build no longer makes the write %q", at)
		// Cluster API won a race for an object, and saved this build its last write.
		require.Equal(t, codersdk.ProvisionerJobSucceeded, faulty.Status)
		return
	}
	converged := r.must(next)
	switch {
	case next == harness.Delete && len(faulty.State) == 0:
		// Coder has no state from a first build that was killed. The record tells that from --orphan, from its first write until the start has completed.
		if !strings.Contains(converged.Log(), "first build was killed") {
			require.True(t, exhaustive(), converged.Log())
			require.Contains(t, converged.Log(), "Namespace "+r.Namespace+" remains")
			r.env.Command(t, "gc", "--delete", "--workspace", r.ID)
		}
	case next == harness.Stop:
		require.Empty(t, env.Host.Pods(t, r.Namespace))
		r.must(harness.Start)
		fallthrough
	case next == harness.Start:
		version := map[bool]string{false: "one", true: "two"}[p.name == "update" || p.name == "upgrade"]
		require.Len(t, r.AgentPods(t), 1)
		require.Equal(t, version+" configmap/settings-"+version,
			r.Run(t, "echo $VERSION $(kubectl -n default get configmaps -o name | grep settings)"))
		if identity != nil && p.transition != harness.Delete {
			require.Equal(t, identity, r.Identity(t))
			require.Equal(t, "kept", r.Run(t, "cat ~/file"))
		}
		r.must(harness.Delete)
	}
	require.Empty(t, r.Leftovers(t))
}

func TestReapedBuildCannotUndoANewerOne(t *testing.T) {
	t.Parallel()
	points := []write{"patch statefulsets/workspace"}
	if exhaustive() {
		points = append(points, "update secrets/provisionerd", "apply secrets/agent", "patch deployments/dev",
			"delete serviceaccounts/coder-kubeconfig-*", "delete secrets/dev-env-*")
	}
	for _, at := range points {
		t.Run(subtestName(string(at)), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, harness.WithClusterAPI, versioned(t, "one"))
			r.must(harness.Start)
			r.arm(frozen, at)
			stale := r.begin(harness.Stop)
			struck := r.strike(stale)
			writes, _ := r.written()
			require.True(t, struck, "the stop no longer makes the write %q, but %q", at, writes)
			stale.Job.(*coderd.Job).Reap()

			r.env.StartDaemon(t, harness.DaemonOptions{})
			started := r.must(harness.Start)
			token, pods := r.Run(t, "printenv CODER_AGENT_TOKEN"), r.AgentPods(t)
			answer := r.thaw()
			r.env.Daemon.Stop(harness.Patience)

			require.Equal(t, token, r.Run(t, "printenv CODER_AGENT_TOKEN"))
			require.Equal(t, pods[0].UID, r.AgentPods(t)[0].UID)
			require.Nil(t, r.AgentPods(t)[0].DeletionTimestamp)
			require.NoError(t, env.Connect(t, started.Kubeconfig()).Probe(t.Context()))
			require.Contains(t, []int{http.StatusConflict, http.StatusNotFound}, answer, "the late write")
		})
	}
}
