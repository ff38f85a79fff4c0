package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// How to resume the workloads is stored in a Secret before any is paused, so that a command which
// is killed leaves it to the next one. A command that still runs keeps changing that Secret.
const (
	stopsEntry = "stops.json"
	heartbeat  = 2 * time.Second
)

func (c Cluster) stopsKey() kube.Key {
	return kube.Secrets.Key(c.InnerNamespace(), "provisionerd-paused")
}

func (c Cluster) busy() error {
	return fmt.Errorf("another snapshot or restore of %s is running; wait for its end", c.Workspace)
}

func (p *pause) store(ctx context.Context) error {
	key := p.stopsKey()
	_, err := kube.Put(ctx, p.Client, kube.FromTyped("v1", "Secret", &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{transfer.Label: p.WorkspaceID}},
		Data:       map[string][]byte{stopsEntry: document.Must(json.Marshal(p.stops))},
	}))
	if kube.IsConflict(err) {
		return p.busy()
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	p.endHeartbeat = cancel
	go func() {
		for kube.Pause(ctx, heartbeat) == nil {
			beat := fields{"metadata": fields{"annotations": fields{spec.AnnotationNudge: time.Now().Format(time.RFC3339Nano)}}}
			_, _ = p.Client.Patch(ctx, key, &kube.Object{Object: beat}, metav1.PatchOptions{}) // The transfer itself fails if the cluster is gone.
		}
	}()
	return nil
}

// forget leaves a workload as it is now, since a restore has replaced it.
func (p *pause) forget(object *kube.Object) {
	p.stops = slices.DeleteFunc(p.stops, func(s stop) bool { return s.Ref.Same(spec.RefTo("", object)) })
}

func (p *pause) resume(ctx context.Context) error {
	defer p.endHeartbeat()
	if err := p.resumeAll(ctx, p.stops); err != nil {
		return fmt.Errorf("workloads may still be paused, until the next snapshot or restore of %s resumes them: %w", p.Workspace, err)
	}
	return nil
}

func (c Cluster) resumeAll(ctx context.Context, stops []stop) error {
	var errs []error
	for _, stop := range stops {
		c.Report.Infof("Resuming %s", stop.key())
		if stop.Pod == nil {
			errs = append(errs, c.patchSpec(ctx, stop.key(), stop.Resume))
		} else {
			errs = append(errs, c.recreate(ctx, stop.Pod))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return c.Client.Delete(ctx, c.stopsKey(), metav1.DeleteOptions{})
}

func (c Cluster) recreate(ctx context.Context, pod *kube.Object) error {
	for {
		live, err := c.Client.Get(ctx, kube.KeyOf(pod))
		switch {
		case err != nil || live != nil && live.GetDeletionTimestamp() == nil:
			return err
		case live == nil:
			_, err = kube.Put(ctx, c.Client, pod)
			return err
		}
		if err := kube.Pause(ctx, await.Tick); err != nil {
			return err
		}
	}
}

// recover resumes what a killed command has left paused, and ends its pods.
func (c Cluster) recover(ctx context.Context) error {
	left, err := kube.Get[corev1.Secret](ctx, c.Client, c.stopsKey())
	if err != nil || left == nil {
		return err
	}
	c.Report.Infof("An earlier snapshot or restore has not ended. Checking whether it still runs")
	if err := kube.Pause(ctx, 4*heartbeat); err != nil {
		return err
	}
	switch now, err := kube.Get[corev1.Secret](ctx, c.Client, c.stopsKey()); {
	case err != nil || now == nil:
		return err
	case now.ResourceVersion != left.ResourceVersion:
		return c.busy()
	}
	var stops []stop
	if json.Unmarshal(left.Data[stopsEntry], &stops) != nil {
		return fmt.Errorf("%s cannot be read; delete it, and resume by hand what is paused", c.stopsKey())
	}
	site := transfer.Site{Client: c.Client, Report: c.Report, WorkspaceID: c.WorkspaceID}
	if err := site.Clear(ctx, c.scope()); err != nil {
		return err
	}
	return c.resumeAll(ctx, stops)
}
