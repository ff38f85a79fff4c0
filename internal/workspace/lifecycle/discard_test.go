package lifecycle

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

func TestWhichClustersAStopMayDelete(t *testing.T) {
	t.Parallel()
	ran := func(disposable *bool) record.Record {
		return record.Record{ControlPlane: &record.ControlPlane{Ran: true}, Disposable: disposable}
	}
	only := func(claim *corev1.PersistentVolumeClaim) claims.Inventory {
		return claims.InCluster([]*corev1.PersistentVolumeClaim{claim})
	}
	data, down := only(homeClaim(bound)), errors.New("no answer")
	for name, c := range map[string]struct {
		stored    record.Record
		found     claims.Inventory
		unread    error
		objection string
	}{
		"disposable, with data":               {stored: ran(new(true)), found: data},
		"disposable, and out of reach":        {stored: ran(new(true)), unread: down},
		"never ran":                           {stored: record.Record{Disposable: new(false)}, found: data},
		"made to keep data, with no claim":    {stored: ran(new(false))},
		"made to keep data, with no storage":  {stored: ran(new(false)), found: only(homeClaim())},
		"made to keep data, which it has":     {stored: ran(new(false)), found: data, objection: "It holds the claims coder/home."},
		"made to keep data, and out of reach": {stored: ran(new(false)), unread: down, objection: "could not be read: no answer"},
		"the record does not say":             {stored: ran(nil), found: data, objection: "It holds the claims coder/home."},
	} {
		if got := objectionToDiscard(c.stored, c.found, c.unread); c.objection == "" {
			require.Empty(t, got, name)
		} else {
			require.Contains(t, got, c.objection, name)
		}
	}
}
