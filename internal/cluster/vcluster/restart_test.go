package vcluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestARestartNamesWhatChangesAndQuotesNoValue(t *testing.T) {
	t.Parallel()
	chart := spec.Chart{Repo: "https://charts.example.com", Name: "vcluster", Version: "0.31.3"}
	newer, mirrored := chart, chart
	newer.Version, mirrored.Repo = "0.36.1", "https://mirror.example.com"
	values := func(version, more string) string {
		return "controlPlane: {distro: {k8s: {image: {tag: v" + version + "}}}}\n" + more
	}
	before := release{chart: chart, values: values("1.33.4", "a: {b: 1, c: [x]}")}
	for want, after := range map[string]release{
		"":                                      {chart: mirrored, values: before.values},
		"Kubernetes goes from 1.33.4 to 1.34.1": {chart: chart, values: values("1.34.1", "a: {b: 1, c: [x]}")},
		"the Helm values change at a.c, d.e":    {chart: chart, values: values("1.33.4", "a: {b: 1, c: [x, z]}\nd: {e: z}")},
		"the Helm values change at a.b, d":      {chart: chart, values: values("1.33.4", "a: {c: [x]}\nd: null")},
		"the chart goes from vcluster 0.31.3 to vcluster 0.36.1; the Helm values change at a.b": {chart: newer, values: values("1.33.4", "a: {b: 2, c: [x]}")},
	} {
		require.Equal(t, want, restartReason(before, after))
	}
}
