package converge

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// State is how a workspace's cluster stands between builds.
type State string

// The states, which docs/operations.md describes.
const (
	Running  State = "running"
	Starting State = "starting"
	Asleep   State = "asleep"
	Failed   State = "failed"
	Absent   State = "absent"
	Deleting State = "deleting"
	Unknown  State = "unknown"
)

// Inspection is what the management cluster shows of a workspace.
type Inspection struct {
	State    State
	Record   workspace.Record
	Troubles []string
}

// Inspect looks at a workspace, and changes nothing. namespace is its own, or nil if it has none.
func (h *Host) Inspect(ctx context.Context, layout workspace.Layout, namespace *corev1.Namespace) Inspection {
	seen := Inspection{State: Unknown}
	troubles, err := h.inspect(ctx, layout, namespace, &seen)
	for _, t := range troubles {
		seen.Troubles = append(seen.Troubles, t.Object+": "+t.Reason)
	}
	seen.Troubles = append(seen.Troubles, seen.Record.Unapplied...)
	if err != nil {
		seen.Troubles = append(seen.Troubles, explain(err).Error())
	}
	return seen
}

func (h *Host) inspect(ctx context.Context, layout workspace.Layout, namespace *corev1.Namespace, seen *Inspection) ([]trouble, error) {
	if namespace != nil && namespace.DeletionTimestamp != nil {
		seen.State = Deleting
		return namespaceTroubles(namespace), nil
	}
	w, err := h.hold(Build{Build: workspace.Build{Layout: layout}}, report.New(report.Discard))
	if err != nil {
		return nil, err
	}
	if seen.Record, _, err = w.readRecord(ctx); err != nil {
		return nil, err
	}
	w.adopt(seen.Record)
	state, troubles, err := w.cluster().inspect(ctx)
	if err != nil {
		return troubles, err
	}
	if seen.Record.Format == 0 && state != Absent {
		troubles = append(troubles, newTrouble(report.State, w.recordKey().String(), "the workspace's record is missing; the next build rebuilds what it can", "", forever))
	}
	if seen.State = state; state != Running || len(w.record.Sources) == 0 {
		return troubles, nil
	}
	drifted, err := w.drift(ctx)
	return append(troubles, drifted...), err
}

// drift finds the objects from git that are no longer as they were applied.
func (w *Workspace) drift(ctx context.Context) ([]trouble, error) {
	inner, err := w.cluster().reach(ctx)
	if err != nil {
		return nil, err
	}
	defer inner.close()
	var troubles []trouble
	for _, address := range slices.Sorted(maps.Keys(w.record.Sources)) {
		for _, tracked := range w.record.Sources[address].Objects {
			if tracked.Fields == "" {
				continue // It was not applied, and the record says so.
			}
			key := keyOfRef(tracked.Ref)
			change := "changed"
			if live, err := inner.Get(ctx, key); err != nil {
				return troubles, err
			} else if live == nil {
				change = "deleted"
			} else if workspace.Track(live, kube.FieldManager).Fields == tracked.Fields {
				continue
			}
			troubles = append(troubles, newTrouble(report.Blocked, address, fmt.Sprintf("%s was %s outside git", key, change), "", forever))
		}
	}
	return troubles, nil
}
