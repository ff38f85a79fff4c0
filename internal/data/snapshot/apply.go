package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// applyPatience is how long objects may keep failing, as while a restored webhook starts.
const applyPatience = 90 * time.Second

var errOwnerMissing = errors.New("its owner has not been restored")

// The stages of a restore. An operator starts only after its objects are there, or it would make new
// ones, with new passwords. Kubernetes deletes a token's Secret whose account is missing.
// Whatever can refuse an object comes last, since its server does not run yet.
const (
	stageDefinitions = iota
	stageAccounts
	stageData
	stageWorkloads
	stageAdmission
	stages
)

func stageOf(object *kube.Object) int {
	switch kind := object.GroupVersionKind(); {
	case kind.Kind == definitionKind || is(object, kube.Namespaces):
		return stageDefinitions
	case is(object, kube.ServiceAccounts):
		return stageAccounts
	case kind.Group == "apps" || kind.Group == "batch" || is(object, kube.Pods) || is(object, controllers):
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
	// written holds the objects that were not in the cluster as the archive has them.
	written map[kube.Key]*kube.Object
}

// restoreObjects restores the plan's objects.
func (p *Plan) restoreObjects(ctx context.Context, paused *pause) error {
	pending := byKey(p.objects)
	err := p.cluster.applyAll(ctx, p.objects, func(object *kube.Object) {
		paused.forget(object)
		delete(pending, kube.KeyOf(object))
	})
	if ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return errors.Join(err, p.deleteSurplus(ctx, pending))
}

// applyAll restores the objects, and calls done with each that it has restored.
func (c Cluster) applyAll(ctx context.Context, objects []*kube.Object, done func(*kube.Object)) error {
	a := &applier{Cluster: c, uids: map[types.UID]types.UID{}, written: map[kube.Key]*kube.Object{}}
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
		for began, backoff := time.Now(), kube.Backoff(); len(pending) > 0; {
			before := len(pending)
			if pending, failures = a.round(ctx, pending, done); len(pending) < before {
				continue
			}
			if !slices.ContainsFunc(failures, func(err error) bool { return time.Since(began) < patienceFor(err, stage) }) {
				break
			}
			if err := kube.Pause(ctx, backoff()); err != nil {
				return err
			}
		}
	}
	if len(pending) == 0 {
		var err error
		if failures, err = c.checkPresent(ctx, slices.Collect(maps.Values(a.written))); err != nil {
			return err
		}
	}
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d objects were not restored; mend the cause and run the restore again:\n%w",
			len(failures), len(objects), errors.Join(failures[:min(len(failures), report.MaxNamed)]...))
	}
	if len(objects) > 0 {
		c.Report.Infof("The workspace has the snapshot's %s", english.Plural(len(objects), "object", ""))
	}
	return nil
}

// patienceFor returns how long a stage bears a failure. One waits only for its new kinds to be served, and the last for all that may pass.
func patienceFor(err error, stage int) time.Duration {
	switch {
	case errors.Is(err, kube.ErrNotServed):
		return applyPatience
	case stage < stages-1 || apierrors.IsInvalid(err) || errors.Is(err, errOwnerMissing):
		return 0
	case errors.Is(err, errFieldsDropped):
		return await.Short // The server may not yet go by a definition that was just restored.
	}
	return applyPatience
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
	key, object := kube.KeyOf(stored), stored.DeepCopy()
	object.SetUID("")
	object.SetManagedFields(nil)
	owners, err := a.owners(ctx, stored)
	if err != nil {
		return err
	}
	object.SetOwnerReferences(owners)
	live, err := a.Client.Get(ctx, key)
	if err != nil {
		return err
	}
	a.mu.Lock()
	_, begun := a.written[key]
	a.mu.Unlock()
	if live == nil || begun || !isUnchanged(object, live) || !reflect.DeepEqual(owners, live.GetOwnerReferences()) {
		if live, err = a.write(ctx, stored, object, live); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.uids[stored.GetUID()] = live.GetUID()
	return checkFields(object, live)
}

// write gives the cluster an object, with the status and the managers that it has in the archive.
func (a *applier) write(ctx context.Context, stored, object, live *kube.Object) (*kube.Object, error) {
	key := kube.KeyOf(object)
	a.mu.Lock()
	a.written[key] = stored
	a.mu.Unlock()
	put := a.put
	if live != nil && deletesClaimsWhenScaled(object) {
		put = a.putKeepingClaims
	}
	live, err := put(ctx, object, live)
	if err != nil {
		return nil, err
	}
	// Some operators keep in a status what they cannot work out again.
	if status := stored.Object["status"]; status != nil && !strings.HasSuffix(key.Group, ".k8s.io") {
		live.Object["status"] = status
		if _, err := a.Client.Update(ctx, live, "status"); kube.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return live, a.setManagers(ctx, key, stored.GetManagedFields())
}

// putKeepingClaims replaces a StatefulSet that would delete the claims of the replicas that the archive lacks.
func (a *applier) putKeepingClaims(ctx context.Context, set, live *kube.Object) (*kube.Object, error) {
	retaining := set.DeepCopy()
	content, _ := retaining.Object["spec"].(fields)
	claimsRetained.set(content, claimsRetained.value)
	if _, err := a.put(ctx, retaining, live); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	return a.deleteClaimsWhenScaled(ctx, kube.KeyOf(set))
}

// create makes an object, and its namespace if that was the source's template's.
func (a *applier) create(ctx context.Context, object *kube.Object) (*kube.Object, error) {
	made, err := kube.Put(ctx, a.Client, object)
	if !apierrors.IsNotFound(err) || object.GetNamespace() == "" || a.scope() != "" {
		return made, err
	}
	namespace := kube.FromTyped("v1", "Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetNamespace()}})
	if _, err := kube.Put(ctx, a.Client, namespace); err != nil && !kube.IsConflict(err) {
		return nil, err
	}
	return kube.Put(ctx, a.Client, object)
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
func (a *applier) put(ctx context.Context, object, live *kube.Object) (*kube.Object, error) {
	key := kube.KeyOf(object)
	switch {
	case live == nil:
		return a.create(ctx, object)
	case live.GetDeletionTimestamp() != nil:
		return nil, &kube.Error{Key: key, Err: errors.New("it is being deleted")}
	case is(object, kube.Claims) || is(object, kube.Namespaces):
		return a.Client.Patch(ctx, key, &kube.Object{Object: fields{"metadata": object.Object["metadata"]}}, metav1.PatchOptions{})
	case isTokenSecret(object) && isTokenSecret(live):
		object.Object["data"] = live.Object["data"] // Whoever has the token can go on using it.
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
