package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// applyPatience is how long objects may keep failing, as while a restored webhook starts.
const applyPatience = 90 * time.Second

var errOwnerMissing = errors.New("its owner has not been restored")

// The stages of a restore. An operator starts only after its objects are there, or it would make new
// ones, with new passwords. Whatever can refuse an object comes last, since its server does not run yet.
const (
	stageDefinitions = iota
	stageData
	stageWorkloads
	stageAdmission
	stages
)

func stageOf(object *kube.Object) int {
	switch kind := object.GroupVersionKind(); {
	case kind.Kind == definitionKind || is(object, kube.Namespaces):
		return stageDefinitions
	case kind.Group == "apps" || kind.Group == "batch" || is(object, kube.Pods) || is(object, "v1 ReplicationController"):
		return stageWorkloads
	case kind.Group == "admissionregistration.k8s.io" || is(object, kube.APIServices) || is(object, kube.Quotas):
		return stageAdmission
	}
	return stageData
}

// applier restores objects, each after its owners.
type applier struct {
	Cluster
	mu sync.Mutex
	// uids maps each object's uid in the archive to the one that it has here, which is empty until it is restored.
	uids map[types.UID]types.UID
}

// restoreObjects restores the plan's objects.
func (p *Plan) restoreObjects(ctx context.Context, paused *pause) error {
	return p.cluster.applyAll(ctx, p.objects, paused.forget)
}

// applyAll restores the objects, and calls done with each that it has restored.
func (c Cluster) applyAll(ctx context.Context, objects []*kube.Object, done func(*kube.Object)) error {
	a := &applier{Cluster: c, uids: map[types.UID]types.UID{}}
	for _, object := range objects {
		a.uids[object.GetUID()] = ""
	}
	var pending []*kube.Object
	var failures []error
	for stage := range stages {
		for _, object := range objects {
			if stageOf(object) == stage {
				pending = append(pending, object)
			}
		}
		// A stage waits only for its new kinds to be served. The last one waits for all that may pass.
		mayPass := func(err error) bool {
			return errors.Is(err, kube.ErrNotServed) || stage == stages-1 && !apierrors.IsInvalid(err) && !errors.Is(err, errOwnerMissing)
		}
		for began, backoff := time.Now(), kube.Backoff(); len(pending) > 0; {
			before := len(pending)
			if pending, failures = a.round(ctx, pending, done); len(pending) < before {
				continue
			}
			if !slices.ContainsFunc(failures, mayPass) || time.Since(began) > applyPatience {
				break
			}
			if err := kube.Pause(ctx, backoff()); err != nil {
				return err
			}
		}
	}
	if len(pending) > 0 {
		return fmt.Errorf("%d of %d objects were not restored; mend the cause and run the restore again:\n%w",
			len(pending), len(objects), errors.Join(failures[:min(len(failures), report.MaxNamed)]...))
	}
	c.Report.Infof("Restored %s", english.Plural(len(objects), "object", ""))
	return nil
}

// round tries each object once, and returns those that failed.
func (a *applier) round(ctx context.Context, objects []*kube.Object, done func(*kube.Object)) (failed []*kube.Object, failures []error) {
	results, _ := kube.InParallel(kube.WithoutServerRetries(ctx), objects, func(ctx context.Context, object *kube.Object) (struct{ error }, error) {
		return struct{ error }{a.apply(ctx, object)}, nil
	})
	for i, result := range results {
		if result.error == nil {
			done(objects[i])
		} else {
			failed, failures = append(failed, objects[i]), append(failures, result.error)
		}
	}
	return failed, failures
}

func (a *applier) apply(ctx context.Context, stored *kube.Object) error {
	object := stored.DeepCopy()
	object.SetUID("")
	object.SetManagedFields(nil)
	owners, err := a.owners(ctx, stored)
	if err != nil {
		return err
	}
	object.SetOwnerReferences(owners)
	live, err := a.put(ctx, object)
	if err != nil {
		return err
	}
	// Some operators keep in a status what they cannot work out again.
	if status := stored.Object["status"]; status != nil && !strings.HasSuffix(object.GroupVersionKind().Group, ".k8s.io") {
		live.Object["status"] = status
		if _, err := a.Client.Update(ctx, live, "status"); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// Whoever applied the object server-side, as Helm 4 does, would otherwise be refused its next change.
	if managers := stored.GetManagedFields(); len(managers) > 0 {
		patch := &kube.Object{}
		patch.SetManagedFields(managers)
		if _, err := a.Client.Patch(ctx, kube.KeyOf(object), patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.uids[stored.GetUID()] = live.GetUID()
	return nil
}

// owners returns an object's owners as this cluster has them. It drops one that is nowhere, for whose sake the object would be deleted.
func (a *applier) owners(ctx context.Context, object *kube.Object) (owners []metav1.OwnerReference, _ error) {
	for _, owner := range object.GetOwnerReferences() {
		a.mu.Lock()
		uid, archived := a.uids[owner.UID]
		a.mu.Unlock()
		if archived && uid == "" {
			return nil, &kube.Error{Key: kube.KeyOf(object), Err: errOwnerMissing}
		}
		if !archived {
			live, err := a.Client.Get(ctx, kube.KindOf(owner.APIVersion, owner.Kind).Key(object.GetNamespace(), owner.Name))
			if err != nil && !errors.Is(err, kube.ErrNotServed) {
				return nil, err
			}
			if live == nil {
				continue
			}
			uid = live.GetUID()
		}
		owner.UID = uid
		owners = append(owners, owner)
	}
	return owners, nil
}

// put creates or replaces an object. Of a claim or a namespace that exists it changes only the metadata.
func (a *applier) put(ctx context.Context, object *kube.Object) (*kube.Object, error) {
	key := kube.KeyOf(object)
	live, err := a.Client.Get(ctx, key)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		return kube.Put(ctx, a.Client, object)
	case live.GetDeletionTimestamp() != nil:
		return nil, &kube.Error{Key: key, Err: errors.New("it is being deleted")}
	case is(object, kube.Claims) || is(object, kube.Namespaces):
		return a.Client.Patch(ctx, key, &kube.Object{Object: fields{"metadata": object.Object["metadata"]}}, metav1.PatchOptions{})
	}
	object.SetResourceVersion(live.GetResourceVersion())
	replaced, err := a.Client.Update(ctx, object)
	if !apierrors.IsInvalid(err) || object.GetKind() == definitionKind {
		return replaced, err
	}
	// Either the object is at fault, or a field that cannot change differs.
	object.SetResourceVersion("")
	if _, refusal := a.Client.Create(ctx, key, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(refusal) {
		return nil, err
	}
	// What it owns stays, since that may be a claim. A Job's pods would never be taken up again.
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	if is(object, kube.Jobs) {
		options.PropagationPolicy = nil
	}
	if err := a.Client.Delete(ctx, key, options); err != nil {
		return nil, err
	}
	return kube.Put(ctx, a.Client, object)
}
