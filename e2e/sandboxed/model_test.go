package sandboxed

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// model is all that a user may count on, whatever befell the builds between.
type model struct {
	version int
	// file is what was last written to the volume, and identity names the objects that hold it.
	file     string
	identity map[string]types.UID
}

func (m *model) checkStarted(t *testing.T, r *rig, started coder.Report, step int) {
	require.NoError(t, env.Connect(t, started.Kubeconfig()).Probe(t.Context()))
	require.Len(t, r.AgentPods(t), 1)
	written := "step " + strconv.Itoa(step)
	require.Equal(t, fmt.Sprintf("%d:%s", m.version, m.file), r.Run(t, `printf %s "$VERSION:$(cat ~/file 2>/dev/null)"; echo `+written+` >~/file`))
	if m.identity != nil {
		require.Equal(t, m.identity, r.Identity(t))
	}
	m.file, m.identity = written, r.Identity(t)
}

// ownersActs are commands by which an owner might lose data or lock themselves out. NEXT is the template's next version.
var ownersActs = []string{
	"kubectl delete pvc --all --wait=false; kubectl delete namespace coder --wait=false",
	"kubectl -n default create configmap settings-NEXT",
	"kubectl apply --validate=false -f - <<'EOF'" + harness.DeadWebhook("dead-NEXT", `"*"`) + "\nEOF",
	`kubectl apply --validate=false -f - <<'EOF'
{apiVersion: v1, kind: LimitRange, metadata: {name: tiny}, spec: {limits: [{type: Pod, max: {memory: 1Mi}}]}}
EOF`,
	"kubectl delete clusterrolebinding coder-kubeconfig",
	"kubectl -n kube-system delete service kube-dns",
	`kubectl patch deployment dev -p '{"metadata":{"finalizers":["example.com/never"]},"spec":{"paused":true}}'`,
	"kubectl label pvc home provisionerd/volume- com.coder.workspace.id-",
}

// act has the owner do something. It may well be refused, also by what they did before.
func (m *model) act(t *testing.T, r *rig, random *rand.Rand) {
	act := strings.ReplaceAll(ownersActs[random.IntN(len(ownersActs))], "NEXT", strconv.Itoa(m.version+1))
	t.Logf("the owner runs: %s\n%s", act, r.Run(t, "exec 2>&1\n"+act+"\ntrue"))
}

// These histories have an owner who breaks a real cluster between the builds. The longer ones of matrix_test.go have none.
func TestRandomHistoriesKeepToTheModel(t *testing.T) {
	t.Parallel()
	seeds, steps := uint64(1), 5
	if exhaustive() {
		seeds, steps = 6, 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			random, owner := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			var m model
			r := newRig(t, []harness.Setup{harness.WithClusterAPI, harness.Bare, harness.WithProvider}[seed%3], versioned(t, "0"))
			for step := range steps {
				if random.IntN(4) == 0 {
					m.version++
					r.template.Push(t, versioned(t, strconv.Itoa(m.version)))
				}
				transition, f, at := harness.Start, []fault{"", "", refused, killed, canceled}[random.IntN(5)], 1+random.IntN(24)
				if step > 0 && random.IntN(5) < 2 {
					transition, at = harness.Stop, 1+at%8
				}
				t.Logf("step %d: %s of version %d, fault %q at write %d", step, transition, m.version, f, at)
				report, writes := r.build(f, at, transition, harness.Update)
				switch {
				case report.Status != codersdk.ProvisionerJobSucceeded:
					require.True(t, f != "" && writes >= at, "a build failed by itself:\n%s", report.Told())
				case transition == harness.Start:
					m.checkStarted(t, r, report, step)
					m.act(t, r, owner)
				default:
					require.Empty(t, env.Host.Pods(t, r.Namespace))
				}
			}
			m.checkStarted(t, r, r.must(harness.Start, harness.Update), steps)
			r.must(harness.Delete)
			require.Empty(t, r.Leftovers(t))
		})
	}
}
