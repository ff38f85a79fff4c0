package node

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

// slowToEnd returns a template whose agent's pod has a second container, which takes some seconds to flush after SIGTERM.
func slowToEnd(t *testing.T, flush int) harness.Source {
	return harness.OnNode(t, realnode.GNUImage).
		Insert(t, "workspace_cluster.main", `timeouts { stop = "45s" }`).
		Insert(t, "workspace_pod.dev", fmt.Sprintf(`patch = yamlencode({ spec = {
  terminationGracePeriodSeconds = 3600
  containers = [{
    name         = "db"
    image        = %q
    command      = ["sh", "-c", "trap 'echo term >>/data/log; sleep %d; echo flushed >>/data/log; exit' TERM; echo started >>/data/log; sleep 3600 & wait"]
    volumeMounts = [{ name = "home", mountPath = "/data" }]
  }]
} })`, realnode.BusyBoxImage, flush))
}

func TestStopGivesAPodItsGraceUpToTheDeadline(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flush    int
		cutShort bool
		log      string
	}{
		// The stop has 30 s for the pod, and waits beyond half of its deadline.
		"it ends in time": {flush: 24, log: "started term flushed"},
		"it is cut short": {flush: 3000, cutShort: true, log: "started term"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := env.Push(t, slowToEnd(t, c.flush)).Workspace(t)
			w.Start(t)
			w.AwaitSuccess(t, "grep started ~/log")

			stopped := w.Stop(t).Log()
			// The kubelet removes a pod a moment after its containers have ended.
			for _, pod := range env.Host.Pods(t, w.LentNamespace()) {
				require.Contains(t, []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase, "the stop has left %s running", pod.Name)
			}
			if c.cutShort {
				require.Regexp(t, `Pod \S+/dev-\S+ was cut short: .* of its grace period of 3600 s`, stopped)
			} else {
				require.NotContains(t, stopped, "cut short")
			}
			claim, err := env.Host.CoreV1().PersistentVolumeClaims(w.LentNamespace()).Get(t.Context(), "home", metav1.GetOptions{})
			require.NoError(t, err)
			log, err := os.ReadFile(env.Node.Path("volumes/" + claim.Spec.VolumeName + "/log"))
			require.NoError(t, err)
			require.Equal(t, c.log, strings.Join(strings.Fields(string(log)), " "))
		})
	}
}
