package engine_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/helm"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
)

// BenchmarkGrowth compares a template of the usual size, 20 blocks, with one of ten times that.
func BenchmarkGrowth(b *testing.B) {
	const unit = `data "coder_parameter" "pN" {;name = "pN";default = "a";};locals { lN = upper(data.coder_parameter.pN.value) };` +
		`resource "coder_app" "aN" {;agent_id = coder_agent.main.id;slug = "aN";url = "http://localhost/${local.lN}";};` +
		`resource "workspace_volume" "vN" {;name = "vN";size = "1Gi";};`
	var took [2]time.Duration
	for b.Loop() {
		for i, units := range []int{5, 50} {
			main := pod("")
			for n := range units {
				main += strings.ReplaceAll(unit, "N", fmt.Sprint(n))
			}
			attempt, began := trial(b, main), time.Now()
			require.NoError(b, newEngine().Validate(b.Context(), attempt))
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "times-as-long")
}

// BenchmarkUnusedSchemas reports what the types of Terraform's providers add to the push of a template that has none of them.
func BenchmarkUnusedSchemas(b *testing.B) {
	const evaluations = 4
	e, attempt := newEngine(), trial(b, pod(""))
	var pushes, types time.Duration
	for b.Loop() {
		began := time.Now()
		require.NoError(b, e.Validate(b.Context(), attempt))
		pushes, began = pushes+time.Since(began), time.Now()
		for range evaluations {
			all := kubernetes.Types(kubernetes.Env{})
			maps.Copy(all, helm.Types(nil))
		}
		types += time.Since(began)
	}
	b.ReportMetric(100*float64(types)/float64(pushes), "%-of-a-push")
}
