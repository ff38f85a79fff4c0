package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file applies the objects and releases of Terraform's blocks in the order of their dependencies.
// One goroutine makes all writes to the record. Waits and Helm run beside it.

// rollout is what a start keeps of that work.
type rollout struct {
	inventory *apply.Inventory
	// failed holds the addresses that a lenient start goes on without.
	failed map[string]bool
	// claims holds the waits for claims, which come last: some are bound only once a pod uses them.
	claims   []task
	releases map[string]spec.InstalledRelease
	// replaced holds the releases that were uninstalled to make way for another.
	replaced []spec.ReleaseName
}

func newRollout(inventory *apply.Inventory) rollout {
	return rollout{inventory: inventory, failed: map[string]bool{}, releases: map[string]spec.InstalledRelease{}}
}

// step is a manifest or a release.
type step struct {
	address  string
	after    []string
	manifest *spec.Manifest
	release  *spec.Release
}

// task is the part of a step that takes time.
type task struct {
	address string
	run     func(context.Context) (spec.InstalledRelease, error)
}

type taskResult struct {
	address   string
	installed spec.InstalledRelease
	err       error
}

// steps returns those that come before the agents, or those that come after.
func (s *starter) steps(followAgents bool) (steps []step) {
	for i, manifest := range s.Spec.Manifests {
		if manifest.Order != nil && s.Spec.FollowsAgents(manifest.Order) == followAgents {
			steps = append(steps, step{address: manifest.Address, after: manifest.After, manifest: &s.Spec.Manifests[i]})
		}
	}
	for i, release := range s.Spec.Releases {
		if s.Spec.FollowsAgents(&release.Order) == followAgents {
			steps = append(steps, step{address: release.Address, after: release.After, release: &s.Spec.Releases[i]})
		}
	}
	return steps
}

// applyInOrder begins each step as soon as those that it depends on have ended, and also runs the given tasks.
func (s *starter) applyInOrder(ctx context.Context, pending []step, tasks ...task) error {
	work, cancel := s.rollout.inventory.Budget(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	results := make(chan taskResult, len(pending)+len(tasks))
	unfinished, steps := map[string]bool{}, map[string]step{}
	for _, waiting := range pending {
		unfinished[waiting.address], steps[waiting.address] = true, waiting
	}
	for busy := 0; ; {
		for _, t := range tasks {
			busy, unfinished[t.address] = busy+1, true
			running.Go(func() {
				installed, err := t.run(work)
				results <- taskResult{t.address, installed, err}
			})
		}
		var ready []step
		tasks, pending = nil, slices.DeleteFunc(pending, func(candidate step) bool {
			if slices.ContainsFunc(candidate.after, func(address string) bool { return unfinished[address] }) {
				return false
			}
			ready = append(ready, candidate)
			return true
		})
		var err error
		switch {
		case len(ready) > 0:
			for _, begun := range ready {
				delete(unfinished, begun.address)
			}
			tasks, err = s.begin(ctx, ready)
		case busy > 0:
			result := <-results
			busy--
			var again bool
			if again, err = s.makeWayForRelease(ctx, steps[result.address].release, result.err); again {
				pending = append(pending, steps[result.address])
			} else if err == nil {
				delete(unfinished, result.address)
				s.rollout.releases[result.address] = result.installed
				err = s.tolerate(ctx, result.address, result.err)
			}
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// begin applies the objects of some steps together, and returns what is left to do for them.
func (s *starter) begin(ctx context.Context, steps []step) (tasks []task, _ error) {
	var objects []*kube.Object
	placed, waits := map[string][]*kube.Object{}, map[string]task{}
	for _, next := range steps {
		switch i := slices.IndexFunc(next.after, func(address string) bool { return s.rollout.failed[address] }); {
		case i >= 0 && !s.agentsNeed(next):
			s.rollout.failed[next.address] = true
			s.Report.Note(next.address+" was left as it is", "it depends on "+next.after[i], "")
		case next.release != nil:
			install, err := s.beginRelease(ctx, *next.release)
			if err != nil {
				return nil, err
			}
			tasks = append(tasks, install)
		default:
			placed[next.address] = next.manifest.Placed()
			objects = append(objects, placed[next.address]...)
			if wait := next.manifest.Wait; wait != nil {
				waits[next.address] = s.waitIfChanged(ctx, next.address, placed[next.address][0], *wait)
			}
		}
	}
	for _, object := range objects[:min(len(objects), report.MaxNamed)] {
		s.Report.Infof("Applying %s %s", object.GetKind(), object.GetName())
	}
	if err := s.rollout.inventory.Add(ctx, objects); err != nil {
		return nil, err
	}
	for _, next := range steps {
		switch own, wait := placed[next.address], waits[next.address]; {
		case slices.ContainsFunc(own, func(object *kube.Object) bool { return s.rollout.inventory.Skipped[kube.KeyOf(object)] }):
			s.rollout.failed[next.address] = true
		case wait.run == nil:
		case own[0].GetKind() == kube.Claims.Name():
			s.rollout.claims = append(s.rollout.claims, wait)
		default:
			tasks = append(tasks, wait)
		}
	}
	return tasks, nil
}

// waitIfChanged marks an object with its revision, before it is applied. Like Terraform, a start
// does not wait again for an object that it leaves as it was, and the task is then empty.
func (s *starter) waitIfChanged(ctx context.Context, address string, object *kube.Object, wait spec.Wait) task {
	revision, timeout := spec.Digest(object.Object), wait.Create
	object.SetAnnotations(spec.Overlay(object.GetAnnotations(), map[string]string{spec.AnnotationRevision: revision}))
	// If this fails, so will the apply, unless the object's CRD is not served yet.
	if live, _ := s.inner.Get(ctx, kube.KeyOf(object)); live != nil {
		if timeout = wait.Update; live.GetAnnotations()[spec.AnnotationRevision] == revision && s.Store.Record.Started().Completed {
			return task{}
		}
	}
	wait.Create = timeout
	return s.waitFor(address, object, wait)
}

func (s *starter) waitFor(address string, object *kube.Object, wait spec.Wait) task {
	return task{address, func(ctx context.Context) (spec.InstalledRelease, error) {
		// By now an object of a cluster-wide kind has lost its namespace.
		key := kube.KeyOf(object)
		return spec.InstalledRelease{}, await.Objects(ctx, s.Report, s.inner.Client, key.String(), wait.Create, map[kube.Key]spec.Wait{key: wait})
	}}
}

// tolerate returns a step's error for the start to fail with. Once the owner has had
// access to the cluster, whose changes may be the cause, the start goes on without the step.
func (s *starter) tolerate(ctx context.Context, address string, err error) error {
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) || report.CauseOf(err) == report.Superseded {
		return err
	}
	failure := &report.Failure{Cause: report.CauseOf(await.Explain(err)), Object: address, Reason: await.Explain(err).Error(), Err: err}
	if !s.rollout.inventory.Lenient || ctx.Err() != nil {
		return failure
	}
	s.rollout.failed[address] = true
	s.Report.Note(address, failure.Reason, "The workspace starts without it.")
	return nil
}

// finishRollout applies what depends on the agents, and tells how the cluster has completed each block.
func (s *starter) finishRollout(ctx context.Context, facts *spec.Facts) error {
	if followers := s.steps(true); len(followers) > 0 {
		if err := s.Report.Step("apply", "objects that follow the agents", func() error { return s.applyInOrder(ctx, followers) }); err != nil {
			return err
		}
		if err := s.prune(ctx); err != nil {
			return err
		}
		if err := s.rememberSources(ctx, s.rollout.inventory.Skipped); err != nil {
			return err
		}
	}
	var addresses []string
	var keys []kube.Key
	for _, volume := range s.Spec.Volumes {
		if _, bound := s.Store.Record.Volume(volume.ID()); volume.Wait != nil && !bound {
			s.rollout.claims = append(s.rollout.claims, s.waitFor(volume.Address, s.Render.Claim(volume), *volume.Wait))
		}
		if volume.Written != nil {
			addresses, keys = append(addresses, volume.Address), append(keys, s.claimKey(volume))
		}
	}
	if err := s.applyInOrder(ctx, nil, s.rollout.claims...); err != nil {
		return err
	}
	for _, manifest := range s.Spec.Manifests {
		if manifest.Order != nil && len(manifest.Objects) == 1 && !s.rollout.failed[manifest.Address] {
			addresses, keys = append(addresses, manifest.Address), append(keys, kube.KeyOf(manifest.Placed()[0]))
		}
	}
	for _, pod := range s.Spec.Pods {
		if pod.Written != nil {
			addresses, keys = append(addresses, pod.Address), append(keys, kube.Deployments.Key(s.Build.Resolve(pod.Namespace), pod.Name))
		}
	}
	live, err := kube.GetAll(ctx, s.inner.Client, keys)
	if err != nil {
		return err
	}
	facts.Objects, facts.Releases, facts.Incomplete = map[string]*kube.Object{}, s.rollout.releases, s.isIncomplete()
	for i, object := range live {
		facts.Objects[addresses[i]] = object
	}
	return nil
}
