package sandboxed

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

type spare struct{ Template, Namespace, State string }

// awaitSpares returns the namespaces of a template's spares, once that many run.
func awaitSpares(t *testing.T, own *harness.Env, template *harness.Template, count int) (namespaces []string) {
	own.Exec(t, nil, own.Binary, "spares", "fill", "--installer=builtin", "--template", template.Name)
	harness.Eventually(t, func(context.Context) error {
		namespaces = nil
		for _, s := range harness.Rows[spare](t, own.Command(t, "spares", "--output=json")) {
			if s.Template == template.Name && s.State == "running" {
				namespaces = append(namespaces, s.Namespace)
			}
		}
		if len(namespaces) < count {
			return fmt.Errorf("%d spares run", len(namespaces))
		}
		return nil
	})
	return namespaces
}

func TestTakingASpareSurvivesAFaultAtAnyWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, harness.WithClusterAPI, harness.Minimal().Insert(t, "workspace_cluster.main", "vcluster { spares = 1 }"))
	// takeKilledAt says whether the build made that write.
	takeKilledAt := func(at point) bool {
		namespace := awaitSpares(t, r.env, r.template, 1)[0]
		require.Contains(t, r.env.Exec(t, map[string]string{"CODER_URL": env.URL, "CODER_SESSION_TOKEN": ""}, r.env.Binary, "spares", "drain", "--template", r.template.Name).Stderr,
			"The spares of the Coder deployment at "+r.env.URL+" stay")
		_, writes, reached := r.buildWithFault(killed, at, harness.Start)
		require.Equal(t, namespace, r.must(harness.Start).Metadata("workspace_cluster", "namespace").Value, writes)
		r.Namespace = namespace
		require.Equal(t, "ran", r.Run(t, "echo ran"))
		require.Len(t, r.Objects(t, harness.Clusters), 1)
		r.must(harness.Delete)
		require.Empty(t, r.Leftovers(t))

		// Whatever the killed build began of a replacement can be seen, and removed.
		seen := r.env.Command(t, "gc")
		for _, s := range harness.Rows[spare](t, r.env.Command(t, "spares", "--output=json")) {
			require.Contains(t, seen, s.Namespace)
		}
		r.env.Command(t, "spares", "drain", "--template", r.template.Name)
		require.NotContains(t, r.env.Command(t, "spares"), r.template.Name)
		r.Workspace = r.template.Workspace(t)
		return reached
	}
	require.True(t, takeKilledAt(write("patch namespaces/*")))
	for n, reached := 1, exhaustive(); reached; n++ {
		reached = takeKilledAt(nth(n))
	}
}

// The instant stack lets 50 clusters start at once on a small machine.
func TestNoTwoCreatesGetTheSameSpare(t *testing.T) {
	t.Parallel()
	const creates, wanted = 50, 10
	own := env.WithOwnHost(t, sandbox.Instant).WithOwnCoder(t, coderd.Options{})
	own.Daemon = own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=23"}})
	own.StartDaemon(t, harness.DaemonOptions{Args: []string{"--concurrency=23"}})
	own.StartBuiltIn(t, own.InstallAsTerraform(t), nil)
	source := harness.Minimal().Insert(t, "workspace_cluster.main", fmt.Sprintf("vcluster { spares = %d }", wanted))
	forDaemons, forDropIn := own.Push(t, source), own.Push(t, source.Set("provisioner_tag", "none"))
	spares := awaitSpares(t, own, forDaemons, wanted)

	var jobs []*harness.Job
	for i := range creates {
		template := forDaemons
		if i%10 == 0 {
			template = forDropIn
		}
		jobs = append(jobs, template.Workspace(t).Begin(t, harness.Start))
	}
	var namespaces []string
	for _, job := range jobs {
		namespaces = append(namespaces, job.Succeed(t).Metadata("workspace_cluster", "namespace").Value)
	}
	require.Subset(t, namespaces, spares)
	require.Len(t, harness.Rows[spare](t, own.Command(t, "spares", "--output=json")), wanted, "the builds have made the replacements, and no more")
	slices.Sort(namespaces)
	require.Len(t, slices.Compact(namespaces), creates)
}
