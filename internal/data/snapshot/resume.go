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
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// How to resume the workloads is stored in a Secret before any is paused, so that a command which is killed
// leaves it to the next one, or to the next start. A command that still runs keeps changing that Secret.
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
	stored, err := kube.Put(ctx, p.Client, kube.FromTyped("v1", "Secret", &corev1.Secret{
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
	p.stored, p.endHeartbeat = stored.GetUID(), cancel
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
	if i := slices.IndexFunc(p.stops, func(s stop) bool { return s.Ref.Same(spec.RefTo("", object)) }); i >= 0 {
		p.Report.Infof("Resumed %s as the snapshot has it", p.stops[i].key())
		p.stops = slices.Delete(p.stops, i, i+1)
	}
}

func (p *pause) resume(ctx context.Context) error {
	defer p.endHeartbeat()
	if err := p.resumeAll(ctx, p.stops, p.stored); err != nil {
		return fmt.Errorf("workloads may still be paused, until the next start, snapshot or restore of %s resumes them: %w", p.Workspace, err)
	}
	return nil
}

// resumeAll resumes each workload that it can. If that is all of them, it deletes the Secret that has stored them.
func (c Cluster) resumeAll(ctx context.Context, stops []stop, stored types.UID) error {
	errs, _ := kube.InParallel(ctx, stops, func(ctx context.Context, s stop) (failure, _ error) {
		if s.Pod != nil {
			return c.recreate(ctx, s.Pod), nil
		}
		return kube.RetryOnConflict(ctx, func() error { return c.resumeWorkload(ctx, s) }), nil
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := c.Client.Delete(ctx, c.stopsKey(), *metav1.NewPreconditionDeleteOptions(string(stored))); !kube.IsConflict(err) {
		return err
	}
	return nil
}

// resumeWorkload can be repeated, wherever it has ended.
func (c Cluster) resumeWorkload(ctx context.Context, s stop) error {
	live, err := c.Client.Get(ctx, s.key())
	if err != nil || live == nil {
		return err
	}
	patch, paused := s.undo(live)
	_, hasPolicy := patch[claimsRetained.path[0]]
	delete(patch, claimsRetained.path[0])
	if len(patch) > 0 {
		change := &kube.Object{Object: fields{"spec": patch}}
		change.SetResourceVersion(live.GetResourceVersion())
		if live, err = c.Client.Patch(ctx, s.key(), change, metav1.PatchOptions{}); err != nil {
			return kube.IgnoreNotFound(err)
		}
		c.Report.Infof("Resumed %s", s.key())
	}
	if hasPolicy {
		if live, err = c.deleteClaimsWhenScaled(ctx, s.key()); err != nil {
			return kube.IgnoreNotFound(err)
		}
	}
	return c.setManagers(ctx, s.key(), handOver(live.GetManagedFields(), paused, pauser, s.Managers))
}

// recreate makes a pod again once it has ended, unless another has its name or its namespace is gone.
func (c Cluster) recreate(ctx context.Context, pod *kube.Object) error {
	key := kube.KeyOf(pod)
	for {
		live, err := c.Client.Get(ctx, key)
		if err != nil || live != nil && live.GetDeletionTimestamp() == nil {
			return err
		}
		if live == nil {
			break
		}
		if err := kube.Pause(ctx, await.Tick); err != nil {
			return fmt.Errorf("%s has not ended: %w", key, err)
		}
	}
	if _, err := c.Client.Create(ctx, key, pod, metav1.CreateOptions{}); err != nil {
		return kube.IgnoreNotFound(err)
	}
	c.Report.Infof("Resumed %s", key)
	return c.setManagers(ctx, key, pod.GetManagedFields())
}

// Recover resumes what a killed command has left paused, and refuses to go on beside one that still runs.
func (c Cluster) Recover(ctx context.Context) error {
	return c.ResumeLeft(ctx, func(ctx context.Context, left metav1.Object) error {
		c.Report.Infof("An earlier snapshot or restore has not ended. Checking whether it still runs")
		if err := kube.Pause(ctx, 4*heartbeat); err != nil {
			return err
		}
		now, err := c.Client.Get(ctx, c.stopsKey())
		if now != nil && now.GetResourceVersion() != left.GetResourceVersion() {
			return c.busy()
		}
		return err
	})
}

// ResumeLeft ends the pods of a snapshot or restore that has not come to its end, and resumes what it has paused.
// If there is such a one, check is first called with the Secret that it has left, and may object.
func (c Cluster) ResumeLeft(ctx context.Context, check func(ctx context.Context, left metav1.Object) error) error {
	left, err := kube.Get[corev1.Secret](ctx, c.Client, c.stopsKey())
	if err != nil || left == nil {
		return err
	}
	if err := check(ctx, left); err != nil {
		return err
	}
	var stops []stop
	if json.Unmarshal(left.Data[stopsEntry], &stops) != nil || slices.ContainsFunc(stops, func(s stop) bool { return !s.isWithin(c.scope()) }) {
		return fmt.Errorf("%s cannot be read; delete it, and resume by hand what is paused", c.stopsKey())
	}
	site := transfer.Site{Client: c.Client, Report: c.Report, WorkspaceID: c.WorkspaceID}
	if err := site.Clear(ctx, c.scope()); err != nil {
		return err
	}
	return c.resumeAll(ctx, stops, left.UID)
}
