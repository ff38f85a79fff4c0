package lifecycle

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lockout"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// starter holds what the steps of one start share.
type starter struct {
	*Workspace
	begun
	request Request
	handle  *cluster.Handle
	inner   *cluster.Connection
	// scaledDown says that the agents were stopped to free a claim.
	scaledDown bool
	// hasPolicies says that this start has applied the admission policies.
	hasPolicies bool
	// madeAnew holds the volumes whose claim this start has made.
	madeAnew map[string]bool
	rollout  rollout
}

// begun is the part of a start that the kind of cluster works with too.
type begun = cluster.Start

// Request is what a start is asked for.
type Request struct {
	Spec *spec.Spec
	// Memory is stored before anything that was made from it.
	Memory eval.Memory
	// Tokens and LastTokens are this start's and the last one's, where the owner applies the agents.
	Tokens, LastTokens *record.Tokens
	// MissedSpare says that no spare was ready for this new workspace.
	MissedSpare bool
	// Meanwhile, if set, is other work of the build's. It runs while the agents' pods start, and so delays nobody.
	Meanwhile func(context.Context)
}

// newStarter refuses a workspace whose namespace is somebody else's, or whose record is damaged.
func (w *Workspace) newStarter(req Request) (*starter, error) {
	if w.foreign {
		return nil, w.Build.NotOwned(kube.Namespaces.Key("", w.Build.Namespace))
	}
	if w.unreadable != nil {
		return nil, w.unreadable
	}
	return &starter{Workspace: w, request: req, madeAnew: map[string]bool{}, begun: begun{
		Spec: req.Spec, Render: render.Renderer{Spec: req.Spec, Build: w.Build.Build, Record: &w.Store.Record},
		Tokens: req.Tokens, LastTokens: req.LastTokens,
	}}, nil
}

// Start makes or wakes the cluster, and returns when this build's agents run.
func (w *Workspace) Start(ctx context.Context, req Request) (spec.Facts, error) {
	s, err := w.newStarter(req)
	if err != nil {
		return spec.Facts{}, err
	}
	if byOwner, ok := w.kind.(cluster.OwnerApplied); ok {
		_, err := w.cluster.Ensure(ctx, &s.begun)
		return spec.Facts{ImportCommand: byOwner.Command(s.Render)}, err
	}
	var facts spec.Facts
	deadline := req.Spec.Cluster.Timeouts.Start
	if req.Spec.Move != nil {
		deadline += req.Spec.Cluster.MoveTimeout
	}
	err = w.transition(ctx, deadline, func(ctx context.Context) (err error) {
		s.Watcher = kube.NewWatcher(ctx)
		defer func() {
			s.Watcher.Stop()
			s.inner.Close()
		}()
		if err := s.Report.Step("apply", "namespace", func() error { return s.prepare(ctx, req.Memory) }); err != nil {
			return err
		}
		if s.handle, err = s.cluster.Ensure(ctx, &s.begun); err != nil {
			return err
		}
		s.inner = s.handle.Connection
		return await.WhileHealthy(ctx, s.Report, s.handle.Health, func(ctx context.Context) (err error) {
			facts, err = s.fill(ctx)
			return err
		})
	})
	return facts, err
}

// fill puts the template's volumes, manifests and agents into a cluster that is up.
func (s *starter) fill(ctx context.Context) (facts spec.Facts, err error) {
	// The owner cannot get in without these writes, so whatever of the owner's refuses them is cleared away.
	needed := func(write func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			return lockout.Write(ctx, s.shared, s.inner, apply.WebhookPatience, write)
		}
	}
	if err := s.Report.Step("apply", "volumes", func() error {
		if err := lockout.ReviewExemptions(ctx, s.shared, s.inner); err != nil {
			return err
		}
		if err := s.showClasses(ctx); err != nil {
			return err
		}
		return needed(s.applyVolumes)(ctx)
	}); err != nil {
		return spec.Facts{}, err
	}
	if err := s.resumePaused(ctx); err != nil {
		return spec.Facts{}, err
	}
	if err := s.move(ctx); err != nil {
		return spec.Facts{}, err
	}
	// What the last stop ended comes back first, so that the template is applied to the cluster as it was.
	unresumed, err := s.resume(ctx)
	if err != nil {
		return spec.Facts{}, err
	}
	type stage struct {
		action, resource string
		work             func(context.Context) error
	}
	first, second := stage{"apply", "agents", needed(s.deliverAgents)}, stage{"apply", "kubeconfig", func(ctx context.Context) error {
		if err := s.applyPolicies(ctx); err != nil {
			return err
		}
		return needed(func(ctx context.Context) (err error) {
			facts, err = s.publish(ctx)
			return err
		})(ctx)
	}}
	// The kubeconfig is made during whichever wait comes first: that for Cluster API's delivery, or that for the pods.
	if s.handle.Delivery != nil && s.Build.SpareID == "" {
		first, second = second, first
	}
	for _, step := range []stage{{"apply", "manifests", s.applyManifests}, first, second} {
		if err := s.Report.Step(step.action, step.resource, func() error { return step.work(ctx) }); err != nil {
			return spec.Facts{}, err
		}
	}
	if s.request.Meanwhile != nil {
		s.request.Meanwhile(ctx)
	}
	if err := s.Report.Step("wait", "agent pods", func() error { return s.awaitAgents(ctx) }); err != nil {
		return spec.Facts{}, err
	}
	if err := s.finishResuming(ctx, unresumed); err != nil {
		return spec.Facts{}, err
	}
	if err := s.finishRollout(ctx, &facts); err != nil {
		return spec.Facts{}, err
	}
	if s.handle.Finish != nil {
		if err := s.handle.Finish(ctx); err != nil {
			return spec.Facts{}, err
		}
	}
	defaults := s.Spec.Cluster.Isolation.Defaults()
	facts.Quota, facts.DefaultRequests, facts.DefaultLimits = s.Render.InnerHard(), defaults.Requests, defaults.Limits
	facts.Commits, facts.Unapplied = s.Store.Record.Commits(), s.Report.Notes()
	return facts, s.Store.Update(ctx, func(stored *record.Record) {
		stored.CompleteStart(s.Spec)
		stored.Unapplied = facts.Unapplied
	})
}

// prepare makes the namespace, acquires the record, and confines the workspace before any pod exists.
func (s *starter) prepare(ctx context.Context, memory eval.Memory) error {
	if err := s.survey(ctx); err != nil {
		return err
	}
	own := !s.Build.Shared()
	if own && !s.Existed {
		if err := s.createNamespace(ctx); err != nil {
			return err
		}
	}
	if err := s.Store.Acquire(ctx, func(stored *record.Record) {
		stored.Owner, stored.Name, stored.Template, stored.CoderURL = s.Build.Owner, s.Build.WorkspaceName, s.Build.Template, s.Build.CoderURL
		stored.Memory, stored.DeleteTimeout, stored.Running = memory, s.Spec.Cluster.Timeouts.Delete, s.Spec.Fingerprints()
		stored.Expect(s.Spec)
		expectMove(stored, s.Spec.Move)
		// A cluster that was once meant to keep its data never becomes disposable.
		stored.Disposable = new(s.Spec.Cluster.OnStop == spec.Delete && stored.IsDisposable())
	}); err != nil {
		return err
	}
	s.tellOfRecovery()
	if own && s.Existed {
		if err := s.ApplyToHost(ctx, s.Render.Namespace()); err != nil {
			return err
		}
	}
	return s.Inventory(spec.TargetHost, s.Client).Sync(ctx, s.hostObjects(), nil)
}

func (s *starter) hostObjects() []*kube.Object {
	return slices.Concat(s.kind.HostObjects(s.Render), s.Spec.ManifestObjects(spec.TargetHost))
}

// tellOfLostNamespace warns if the namespace that a start has to make is not the workspace's first.
func (s *starter) tellOfLostNamespace() {
	switch {
	case s.Build.Serial == 0:
	case s.Build.Kind.Confined():
		s.Report.Warnf("Namespace %s is gone, and the workspace's record with it. Generated values, such as a random_password, are made anew.", s.Build.Namespace)
	case s.warnIfUnconfirmed():
		s.Report.Warnf("A new, empty cluster is made here.")
	default:
		s.Report.Warnf("Namespace %s is gone, and the workspace's cluster and volumes with it. They are made anew, empty.", s.Build.Namespace)
	}
}

func (s *starter) createNamespace(ctx context.Context) error {
	s.tellOfLostNamespace()
	s.Report.Infof("Creating namespace %s", s.Build.Namespace)
	object := s.Render.Namespace()
	if s.request.MissedSpare {
		object.SetLabels(spec.Overlay(object.GetLabels(), map[string]string{spec.LabelSpareMissed: "true"}))
	}
	key := kube.KeyOf(object)
	err := kube.RetryOnConflict(ctx, func() error {
		_, taken := s.Client.Create(ctx, key, object, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(taken) {
			return taken
		}
		live, err := s.Client.Get(ctx, key)
		if err != nil || live == nil {
			return cmp.Or(err, taken)
		}
		if err := s.Build.CheckOwns(key, live); err != nil || live.GetDeletionTimestamp() == nil {
			return err
		}
		return cmp.Or(await.Gone(ctx, s.Report, s.Client, key, await.NamespaceTroubles), taken)
	})
	if err != nil {
		return err
	}
	s.created = true
	return s.grant(ctx)
}
