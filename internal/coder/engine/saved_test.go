package engine

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A field that the encoding drops would make the drop-in's builds differ from the daemon's.
func TestASavedPlanKeepsEveryField(t *testing.T) {
	tree := map[string]any{"whole": int64(1), "float": 1.0, "large": int64(1<<62 + 1), "list": []any{nil, false, "\xff"}, "empty": map[string]any{}}
	for seed := range int64(10) {
		filler := randfill.NewWithSeed(seed).AllowUnexportedFields(true).NilChance(0.1).NumElements(1, 2).Funcs(
			func(v *map[string]any, _ randfill.Continue) { *v = tree },
			func(v *spec.Values, _ randfill.Continue) { *v = tree },
			func(v *json.RawMessage, _ randfill.Continue) { *v = json.RawMessage(`{"a":1}`) },
			func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {}, // Only an API server writes these.
			func(v *resource.Quantity, _ randfill.Continue) { *v = resource.MustParse("1536Mi") },
			func(v *netip.Prefix, _ randfill.Continue) { *v = netip.MustParsePrefix("10.0.0.0/8") },
			func(v *regexp.Regexp, _ randfill.Continue) { *v = *regexp.MustCompile("^a+$") },
		)
		plan, apply := &build{Job: New(DefaultSettings(), nil).NewJob(report.Discard)}, &build{Job: New(DefaultSettings(), nil).NewJob(report.Discard)}
		for _, part := range []any{&plan.planned, &plan.spec, &plan.state, &plan.spare, &plan.missedSpare, &plan.memory, plan.report.Secrets().Known(), plan.report.Said()} {
			filler.Fill(part)
		}
		data, err := planEncoding.Marshal(plan.saved())
		require.NoError(t, err)
		require.NoError(t, planDecoding.Unmarshal(data, apply.saved()))
		require.Empty(t, cmp.Diff(plan.saved(), apply.saved(), cmpopts.IgnoreFields(savedPlan{}, "Memo"), cmpopts.EquateComparable(netip.Prefix{}),
			cmp.Comparer(func(a, b *regexp.Regexp) bool { return a == b || a != nil && b != nil && a.String() == b.String() }),
			cmp.Exporter(func(reflect.Type) bool { return true })), "seed %d", seed)
	}
}

func TestAnApplyInAnotherProcessHasThePlansValuesAndSecrets(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(`resource "random_password" "p" { length = 20 }
		resource "coder_agent" "main" {
		  os = "linux"
		  arch = "amd64"
		  env = { made = join(" ", [uuid(), timestamp(), bcrypt(random_password.p.result, 4)]) }
		}`), 0o600))
	files, err := archive.ReadDir(dir)
	require.NoError(t, err)
	req := &proto.PlanRequest{Metadata: &proto.Metadata{WorkspaceId: noWorkspace, WorkspaceBuildId: noWorkspace, CoderUrl: "https://coder.example.com"}}
	plan, apply := New(DefaultSettings(), nil).NewJob(report.Discard), New(DefaultSettings(), nil).NewJob(report.Discard)
	require.Empty(t, plan.Init(t.Context(), files, nil, true).Error)
	require.Empty(t, plan.Plan(t.Context(), req).Error)
	saved, err := plan.SavePlan()
	require.NoError(t, err)

	require.NoError(t, apply.LoadPlan(t.Context(), req, saved))
	require.Equal(t, "(sensitive)", apply.report.Scrub(textOf(instancesOf(plan.Result(), "random_password")[0], "result")))
	require.Empty(t, apply.Init(t.Context(), files, nil, true).Error)
	require.NoError(t, apply.build.describeResult(t.Context(), spec.Facts{}))
	agent := func(j *Job) string { return instancesOf(j.Result(), "coder_agent")[0].Value.GoString() }
	require.Equal(t, agent(plan), agent(apply))
}
