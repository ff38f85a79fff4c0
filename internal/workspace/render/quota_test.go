package render

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAFullQuotaLeavesRoomForAStart(t *testing.T) {
	for name, c := range map[string]struct {
		kind       spec.Kind
		present    string
		stated     corev1.ResourceList
		hard, lent int64
	}{
		"few":                             {present: "3", hard: 206, lent: 216},
		"full":                            {present: "206", hard: 216, lent: 226},
		"filled again at each restart":    {present: "412", hard: 412, lent: 422},
		"more than was ever allowed":      {present: "900", hard: 412, lent: 910},
		"the same in an existing cluster": {kind: spec.KindExisting, present: "900", hard: 910, lent: 920},
		"the template's own entry":        {present: "20", stated: spec.Resources("secrets", "20"), hard: 20, lent: 30},
	} {
		t.Run(name, func(t *testing.T) {
			r := Renderer{
				Spec: &spec.Spec{Cluster: spec.Cluster{Isolation: spec.Isolation{ResourceQuota: true, Quota: c.stated}}},
				Site: Site{Present: spec.Resources("secrets", c.present)},
			}
			r.Build.Kind = cmp.Or(c.kind, spec.KindVCluster)
			for loans, want := range []int64{c.hard, c.lent} {
				quota, err := kube.As[corev1.ResourceQuota](r.RaisedQuota(loans, nil))
				require.NoError(t, err)
				require.Equal(t, want, quota.Spec.Hard.Name(corev1.ResourceSecrets, "").Value(), "after %d loans", loans)
			}
		})
	}
}
