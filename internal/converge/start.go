package converge

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// starter holds what the steps of one start share.
type starter struct {
	*Workspace
	spec   *workspace.Spec
	render workspace.Renderer

	// watcher keeps the views, of the host and later of the workspace's cluster.
	watcher    *kube.Watcher
	hostPods   *kube.View[corev1.Pod]
	hostClaims *kube.View[corev1.PersistentVolumeClaim]
	hostEvents *kube.View[corev1.Event]

	// before is the VCluster as this build found it, or nil.
	before *vcluster
	// stored lists the volumes that had a claim on the host when the build began.
	stored []string
	inner  *innerCluster
}

// Start makes or wakes the cluster, and returns when this build's agents run.
// memory is stored before anything that was made from it.
func (w *Workspace) Start(ctx context.Context, spec *workspace.Spec, memory eval.Memory) (workspace.Facts, error) {
	if w.foreign {
		return workspace.Facts{}, w.notOwn(namespaces.key("", w.namespace))
	}
	if w.unreadable != nil {
		return workspace.Facts{}, w.unreadable
	}
	s := &starter{Workspace: w, spec: spec, render: workspace.Renderer{Spec: spec, Build: w.build.Build, Record: &w.record}}
	var facts workspace.Facts
	err := w.transition(ctx, spec.Cluster.Timeouts.Start, func(ctx context.Context) (err error) {
		s.watcher = kube.NewWatcher(ctx)
		defer func() {
			s.watcher.Stop()
			s.inner.close()
		}()
		facts, err = s.run(ctx, memory)
		return err
	})
	return facts, err
}

func (s *starter) run(ctx context.Context, memory eval.Memory) (workspace.Facts, error) {
	var facts workspace.Facts
	steps := []struct {
		action, resource string
		work             func(context.Context) error
	}{
		{"apply", "namespace", func(ctx context.Context) error { return s.prepare(ctx, memory) }},
		{"apply", "cluster", s.applyCluster},
		{"wait", "helm release", s.awaitRelease},
		{"wait", "control plane", s.wakeControlPlane},
		{"apply", "volumes", s.applyVolumes},
		{"apply", "manifests", s.applyManifests},
		{"apply", "kubeconfig", func(ctx context.Context) (err error) {
			facts, err = s.publish(ctx)
			return err
		}},
		{"apply", "agents", s.deliverAgents},
		{"wait", "agent pods", s.awaitAgents},
	}
	for _, step := range steps {
		if err := s.step(step.action, step.resource, func() error { return step.work(ctx) }); err != nil {
			return workspace.Facts{}, err
		}
	}
	return facts, nil
}

// prepare makes the namespace, claims the workspace, and confines it before any pod exists.
func (s *starter) prepare(ctx context.Context, memory eval.Memory) error {
	var err error
	if s.render.Site, err = s.survey(ctx); err != nil {
		return err
	}
	if !s.existed {
		if err := s.createNamespace(ctx); err != nil {
			return err
		}
	}
	if err := s.claim(ctx); err != nil {
		return err
	}
	s.hostPods = kube.Watch[corev1.Pod](s.watcher, s.client, pods.key(s.namespace, ""), controlPlaneSelector())
	s.hostClaims = kube.Watch[corev1.PersistentVolumeClaim](s.watcher, s.client, claims.key(s.namespace, ""), "")
	s.hostEvents = kube.Watch[corev1.Event](s.watcher, s.client, events.key(s.namespace, ""), "")

	if err := s.remember(ctx, func(record *workspace.Record) {
		record.Memory, record.DeleteTimeout = memory, s.spec.Cluster.Timeouts.Delete
	}); err != nil {
		return err
	}
	if err := s.applyToHost(ctx, s.render.Namespace()); err != nil {
		return err
	}
	objects := slices.Concat(s.render.Surroundings(), s.spec.ManifestObjects(workspace.TargetHost))
	if err := s.sync(ctx, s.client, workspace.TargetHost, objects); err != nil {
		return err
	}
	if !s.existed {
		s.checkExternalIPs(ctx)
	}
	return s.awaitLoadBalancer(ctx)
}

func (s *starter) createNamespace(ctx context.Context) error {
	if s.build.Serial > 0 {
		s.report.Warnf("Namespace %s is gone, and the workspace's cluster and volumes with it. They are made anew, empty.", s.namespace)
	}
	s.report.Infof("Creating namespace %s", s.namespace)
	object := s.render.Namespace()
	key := kube.KeyOf(object)
	err := untilSettled(ctx, func() error {
		live, err := s.client.Get(ctx, key)
		if err != nil {
			return err
		}
		if live != nil {
			if err := s.checkOwn(key, live); err != nil || live.GetDeletionTimestamp() == nil {
				return err
			}
			if err := awaitGone(ctx, s.Workspace, s.client, key, namespaceTroubles); err != nil {
				return err
			}
		}
		_, err = s.client.Create(ctx, key, object, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return s.grant(ctx)
}
