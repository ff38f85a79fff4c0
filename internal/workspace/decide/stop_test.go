package decide

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/observe"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestWhichClustersAStopMayDelete(t *testing.T) {
	t.Parallel()
	ran := func(disposable bool, volumes ...spec.Volume) record.Record {
		return record.Record{ControlPlane: &record.ControlPlane{Ran: true}, Disposable: disposable, Volumes: volumes}
	}
	only := func(changes ...claimChange) observe.Stop {
		return observe.Stop{Claims: claims.InCluster([]*corev1.PersistentVolumeClaim{homeClaim(changes...)})}
	}
	const destroy, destroyed = "DestroyCluster TellOfRetainedVolumes", "destroys the claims coder/home"
	down := observe.Stop{Unread: errors.New("no answer")}
	for name, c := range map[string]struct {
		onStop spec.OnStop
		stored record.Record
		seen   observe.Stop
		want   outcome
	}{
		"to sleep":                            {spec.Sleep, ran(true, home), only(bound), outcome{actions: "Rest"}},
		"to keep running":                     {spec.Keep, ran(true, home), down, outcome{actions: "Rest"}},
		"a volume is gone":                    {spec.Sleep, ran(false, home), observe.Stop{}, outcome{actions: "Rest", told: `Volume "home" was deleted outside Coder`}},
		"a volume is going":                   {spec.Sleep, ran(false, home), only(bound, deleting), outcome{actions: "Rest", told: "lost once the pods"}},
		"disposable, with data":               {spec.Delete, ran(true), only(bound), outcome{actions: destroy, told: destroyed}},
		"disposable, and out of reach":        {spec.Delete, ran(true), down, outcome{actions: destroy}},
		"never ran":                           {spec.Delete, record.Record{}, only(bound), outcome{actions: destroy, told: destroyed}},
		"made to keep data, with no claim":    {spec.Delete, ran(false), observe.Stop{}, outcome{actions: destroy}},
		"made to keep data, with no storage":  {spec.Delete, ran(false), only(), outcome{actions: destroy}},
		"made to keep data, which it has":     {spec.Delete, ran(false), only(bound), outcome{actions: "Rest", told: "It holds the claims coder/home."}},
		"made to keep data, and out of reach": {spec.Delete, ran(false), down, outcome{actions: "Rest", told: "could not be read: no answer"}},
	} {
		c.want.check(t, name, EndStop(layout, c.stored, act.Rest{OnStop: c.onStop}, c.seen))
	}
}
