package sandboxed

import (
	"fmt"
	"net/http"
	"os"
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
	before     []codersdk.WorkspaceTransition
	transition codersdk.WorkspaceTransition
	// quick holds the writes at which `make test` fails and kills it.
	quick [2]int
}

var transitions = []codersdk.WorkspaceTransition{harness.Start, harness.Stop, harness.Delete}

// prepare brings a new workspace to the phase's starting point, and returns what identifies its data.
func (p phase) prepare(t *testing.T) (*rig, map[string]types.UID) {
	r := newRig(t, versioned(t, "one"))
	var identity map[string]types.UID
	for _, transition := range p.before {
		if r.must(transition); transition == harness.Start {
			r.Run(t, "echo kept >~/file")
			identity = r.Identity(t)
		}
	}
	if p.name == "update" {
		r.template.Push(t, versioned(t, "two").Replace(t, `"1Gi"`, `"2Gi"`))
	}
	return r, identity
}

func TestEveryTransitionConvergesAfterAFaultAtAnyWrite(t *testing.T) {
	t.Parallel()
	for i, p := range []phase{
		{"create", nil, harness.Start, [2]int{12, 3}},
		{"stop", transitions[:1], harness.Stop, [2]int{3, 6}},
		{"wake", transitions[:2], harness.Start, [2]int{18, 15}},
		{"update", transitions[:1], harness.Start, [2]int{20, 22}},
		{"delete", transitions[:1], harness.Delete, [2]int{2, 2}},
	} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			run := func(f fault, at int, next codersdk.WorkspaceTransition) {
				t.Run(fmt.Sprintf("%s-%d-%s", f, at, next), func(t *testing.T) {
					t.Parallel()
					p.check(t, f, at, next)
				})
			}
			if !exhaustive() {
				run(refused, p.quick[0], transitions[i%3])
				run(killed, p.quick[1], transitions[(i+2)%3])
				return
			}
			r, _ := p.prepare(t)
			_, writes := r.build("", 0, p.transition, harness.Update)
			t.Logf("%s makes %d writes", p.name, writes)
			for at := 1; at <= writes; at++ {
				for _, next := range transitions {
					run(refused, at, next)
					run(killed, at, next)
				}
			}
		})
	}
}

func (p phase) check(t *testing.T, f fault, at int, next codersdk.WorkspaceTransition) {
	r, identity := p.prepare(t)
	faulty, writes := r.build(f, at, p.transition, harness.Update)
	if writes < at {
		// Cluster API won a race for an object, and saved this build its last write.
		require.True(t, exhaustive(), "the build made only %d writes", writes)
		require.Equal(t, codersdk.ProvisionerJobSucceeded, faulty.Status)
		return
	}
	converged := r.must(next)
	switch {
	case next == harness.Delete && len(faulty.State) == 0:
		// Coder has no state from a first build that was killed, so this delete is an orphan's.
		require.Contains(t, converged.Log(), "Namespace "+r.Namespace+" remains")
		r.env.Command(t, "gc", "--delete")
	case next == harness.Stop:
		require.Empty(t, env.Host.Pods(t, r.Namespace))
		r.must(harness.Start)
		fallthrough
	case next == harness.Start:
		version := map[bool]string{false: "one", true: "two"}[p.name == "update"]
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
	points := []int{6}
	if exhaustive() {
		points = []int{1, 2, 3, 4, 5, 6}
	}
	for _, at := range points {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, versioned(t, "one"))
			r.must(harness.Start)
			r.arm(frozen, at)
			stale := r.begin(harness.Stop)
			require.True(t, r.strike(stale))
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
