package sandboxed

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// A takeover is a workspace that the provider has made, and whose daemon now has --installer builtin.
type takeover struct {
	*rig
	// identity and authority are what must stay the same.
	identity  map[string]types.UID
	authority []byte
}

func newTakeover(t *testing.T, asleep bool) takeover {
	// The first version has a value that the second one drops, as a template may at any time.
	r := newRig(t, harness.WithProvider, harness.Minimal().Insert(t, "workspace_cluster.main", `
vcluster {
  toleration {
    key      = "old"
    operator = "Exists"
  }
}`))
	started := r.must(harness.Start)
	r.Run(t, "echo kept >~/file && kubectl create configmap mine")
	made := takeover{r, r.Identity(t), env.Connect(t, started.Kubeconfig()).Config.CAData}
	require.Contains(t, made.identity, "VCluster/workspace")
	maps.DeleteFunc(made.identity, func(name string, _ types.UID) bool { return strings.HasPrefix(name, "VCluster/") })
	if asleep {
		r.must(harness.Stop)
	}
	r.switchTo(harness.TakingOver)
	return made
}

// finish runs a build that must converge, and checks that nothing is lost and that the provider has nothing left.
func (k takeover) finish(t *testing.T, next codersdk.WorkspaceTransition) {
	if next != harness.Delete {
		if next == harness.Stop {
			k.must(harness.Stop)
			require.Empty(t, env.Host.Pods(t, k.Namespace))
		}
		started := k.must(harness.Start)
		require.Equal(t, k.identity, k.Identity(t))
		require.Equal(t, k.authority, env.Connect(t, started.Kubeconfig()).Config.CAData)
		require.Equal(t, "kept\nconfigmap/mine", k.Run(t, "cat ~/file && kubectl get configmap mine -o name"))
		revisions, err := env.Host.CoreV1().Secrets(k.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})
		require.NoError(t, err)
		require.Empty(t, revisions.Items)
	}
	k.must(harness.Delete)
	require.Empty(t, k.Leftovers(t))
}

func TestTakeoverRestartsNothingAndOwnsWhatHelmSet(t *testing.T) {
	t.Parallel()
	k := newTakeover(t, false)
	controlPlane := func() (types.UID, string) {
		pod, err := env.Host.CoreV1().Pods(k.Namespace).Get(t.Context(), "workspace-0", metav1.GetOptions{})
		require.NoError(t, err)
		return pod.UID, fmt.Sprint(pod.Spec.Tolerations)
	}
	before, tolerations := controlPlane()
	require.Contains(t, tolerations, "old")
	require.Contains(t, k.must(harness.Start).Log(), "Taking the cluster over")
	after, _ := controlPlane()
	require.Equal(t, before, after)

	// The workspace remembers its installer, though the provider is still there.
	k.switchTo(harness.WithProvider)
	k.template.Push(t, harness.Minimal())
	k.must(harness.Start, harness.Update)
	_, tolerations = controlPlane()
	require.NotContains(t, tolerations, "old")
	require.Equal(t, "builtin", rowOf(t, k.env, k.Workspace, "list").Installer)
	k.finish(t, harness.Start)
}

func TestTakeoverSurvivesAFaultAtAnyWrite(t *testing.T) {
	t.Parallel()
	// Between these two the VCluster is there without its finalizer, and then gone.
	points := []point{write("patch vclusters/workspace"), write("delete vclusters/workspace")}
	if exhaustive() {
		_, writes, _ := newTakeover(t, true).buildWithFault("", nil, harness.Start)
		t.Logf("a takeover makes %d writes: %q", len(writes), writes)
		points = nil
		for i := range writes {
			points = append(points, nth(i+1))
		}
	}
	for i, at := range points {
		for j, next := range transitions {
			if !exhaustive() && i != j {
				continue
			}
			t.Run(subtestName(fmt.Sprintf("kill at %s, then %s", at, next)), func(t *testing.T) {
				t.Parallel()
				k := newTakeover(t, true)
				_, writes, reached := k.buildWithFault(killed, at, harness.Start)
				require.True(t, reached || exhaustive(), "the takeover no longer makes the write %q, but %q", at, writes)
				k.finish(t, next)
			})
		}
	}
}
