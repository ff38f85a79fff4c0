package converge

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	watcher *kube.Watcher
	// The host's views are nil unless the cluster is a vcluster.
	hostPods   *kube.View[corev1.Pod]
	hostClaims *kube.View[corev1.PersistentVolumeClaim]
	hostEvents *kube.View[corev1.Event]

	// fresh says that this build makes the cluster.
	fresh bool
	// before is the VCluster as this build found it, or nil.
	before *vcluster
	// held is what a vcluster had on the host when the build began.
	held heldClaims
	// scaledDown says that the agents were stopped to free a claim.
	scaledDown bool
	inner      *innerCluster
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
	prepare := step{"apply", "namespace", func(ctx context.Context) error { return s.prepare(ctx, memory) }}
	steps := slices.Concat([]step{prepare}, s.cluster().bringUp(s), []step{
		{"apply", "volumes", func(ctx context.Context) error {
			if err := s.reviewExemptions(ctx); err != nil {
				return err
			}
			return s.insist(ctx, s.inner, webhookPatience, s.applyVolumes)
		}},
		{"apply", "manifests", s.applyManifests},
		{"apply", "kubeconfig", func(ctx context.Context) error {
			return s.insist(ctx, s.inner, webhookPatience, func(ctx context.Context) (err error) {
				facts, err = s.publish(ctx)
				return err
			})
		}},
		{"apply", "agents", func(ctx context.Context) error { return s.insist(ctx, s.inner, webhookPatience, s.deliverAgents) }},
		{"wait", "agent pods", s.awaitAgents},
	})
	if expose := s.spec.Cluster.Expose; expose != nil && expose.Type != workspace.LoadBalancer {
		steps = append(steps, step{"wait", "route", func(ctx context.Context) error { return s.checkRoute(ctx, *expose) }})
	}
	for _, step := range steps {
		if err := s.step(step.action, step.resource, func() error { return step.work(ctx) }); err != nil {
			return workspace.Facts{}, err
		}
	}
	facts.Commits, facts.Unapplied = s.record.Commits(), s.unappliedList()
	return facts, s.remember(ctx, func(record *workspace.Record) {
		record.CompleteStart(s.spec)
		record.Unapplied = facts.Unapplied
	})
}

// prepare makes the namespace, claims the workspace, and confines it before any pod exists.
func (s *starter) prepare(ctx context.Context, memory eval.Memory) error {
	if err := s.survey(ctx); err != nil {
		return err
	}
	own, virtual := !s.build.Shared(), s.build.Kind == workspace.KindVCluster
	if own && !s.existed {
		if err := s.createNamespace(ctx); err != nil {
			return err
		}
	}
	if err := s.claim(ctx, func(record *workspace.Record) {
		record.Owner, record.Name, record.CoderURL = s.build.Owner, s.build.WorkspaceName, s.build.CoderURL
		record.Memory, record.DeleteTimeout, record.Running = memory, s.spec.Cluster.Timeouts.Delete, s.spec.Fingerprints()
		// A cluster that may hold data stays one that keeps it.
		record.Disposable = new(s.spec.Cluster.OnStop == workspace.Delete && (!record.Ran() || record.Disposable != nil && *record.Disposable))
	}); err != nil {
		return err
	}
	s.tellOfRecovery()
	if virtual {
		s.hostClaims = kube.Watch[corev1.PersistentVolumeClaim](s.watcher, s.client, claims.key(s.namespace, ""), "")
		s.hostEvents = kube.Watch[corev1.Event](s.watcher, s.client, events.key(s.namespace, ""), "")
	}
	if own && s.existed {
		if err := s.applyToHost(ctx, s.render.Namespace()); err != nil {
			return err
		}
	}
	objects := slices.Concat(s.render.Surroundings(), s.spec.ManifestObjects(workspace.TargetHost))
	if err := (&manifestRun{starter: s, to: s.client, target: workspace.TargetHost}).sync(ctx, objects, nil); err != nil {
		return err
	}
	if virtual && !s.existed {
		s.checkExternalIPs(ctx)
	}
	return s.awaitLoadBalancer(ctx)
}

// beginCluster records that this build makes the cluster, so that nobody has had access to it.
func (s *starter) beginCluster(record *workspace.Record) {
	if len(s.held.withData()) == 0 {
		record.ForgetCluster()
		record.Disposable = new(s.spec.Cluster.OnStop == workspace.Delete)
	}
}

func (s *starter) createNamespace(ctx context.Context) error {
	switch {
	case s.build.Serial == 0:
	case s.build.Kind.Confined():
		s.report.Warnf("Namespace %s is gone, and the workspace's record with it. Generated values, such as a random_password, are made anew.", s.namespace)
	case s.warnIfUnconfirmed():
		s.report.Warnf("A new, empty cluster is made here.")
	default:
		s.report.Warnf("Namespace %s is gone, and the workspace's cluster and volumes with it. They are made anew, empty.", s.namespace)
	}
	s.report.Infof("Creating namespace %s", s.namespace)
	object := s.render.Namespace()
	key := kube.KeyOf(object)
	err := untilSettled(ctx, func() error {
		_, taken := s.client.Create(ctx, key, object, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(taken) {
			return taken
		}
		live, err := s.client.Get(ctx, key)
		if err != nil || live == nil {
			return cmp.Or(err, taken)
		}
		if err := s.checkOwn(key, live); err != nil || live.GetDeletionTimestamp() == nil {
			return err
		}
		return cmp.Or(awaitGone(ctx, s.Workspace, s.client, key, namespaceTroubles), taken)
	})
	if err != nil {
		return err
	}
	s.created = true
	return s.grant(ctx)
}
