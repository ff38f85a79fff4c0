package sandboxed

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// model is all that a user may count on, whatever befell the builds between.
type model struct {
	version int
	// file is what was last written to the volume, and identity names the objects that hold it.
	file     string
	identity map[string]types.UID
}

func (m *model) checkStarted(t *testing.T, r *rig, step int) {
	require.Len(t, r.AgentPods(t), 1)
	written := "step " + strconv.Itoa(step)
	require.Equal(t, fmt.Sprintf("%d:%s", m.version, m.file), r.Run(t, `printf %s "$VERSION:$(cat ~/file 2>/dev/null)"; echo `+written+` >~/file`))
	if m.identity != nil {
		require.Equal(t, m.identity, r.Identity(t))
	}
	m.file, m.identity = written, r.Identity(t)
}

func TestRandomHistoriesKeepToTheModel(t *testing.T) {
	t.Parallel()
	seeds, steps := uint64(1), 14
	if exhaustive() {
		seeds, steps = 6, 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			var m model
			r := newRig(t, versioned(t, "0"))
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
					m.checkStarted(t, r, step)
				default:
					require.Empty(t, env.Host.Pods(t, r.Namespace))
				}
			}
			r.must(harness.Start, harness.Update)
			m.checkStarted(t, r, steps)
			r.must(harness.Delete)
			require.Empty(t, r.Leftovers(t))
		})
	}
}
