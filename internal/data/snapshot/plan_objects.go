package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// objectPlan is what a restore is about to do with objects.
type objectPlan struct {
	objects []*kube.Object
	// replaced names those of the objects that differ in the cluster, and missing counts those that it lacks.
	replaced []kube.Key
	missing  int
	// releases holds those that are restored, and surplus what they have beside the archive's.
	releases map[spec.ReleaseName]bool
	surplus  []*kube.Object
	// notes complete the sentence "The restore will", and warnings stand by themselves.
	notes, warnings []string
}

func (p *Plan) isClone() bool { return p.archive.WorkspaceID != p.cluster.WorkspaceID }

func (p *Plan) planObjects(ctx context.Context, choice Choice) error {
	chosen, err := p.placeChosen(choice)
	if err != nil {
		return err
	}
	passwords, keys := p.chosenPasswords(choice), kube.KeysOf(chosen)
	for _, password := range passwords {
		keys = append(keys, p.holderKey(password))
	}
	for _, object := range chosen {
		keys = append(keys, serversOf(object)...)
	}
	live, present, err := p.observe(ctx, keys, len(chosen) > 0)
	if err != nil {
		return err
	}
	p.releases = map[spec.ReleaseName]bool{}
	if chosen, err = p.planReleases(ctx, chosen, live, present); err != nil {
		return err
	}
	if err := p.checkKinds(chosen, live); err != nil {
		return err
	}
	p.decide(chosen, live, present)
	p.comparePasswords(passwords, live)
	return nil
}

// placeChosen returns the chosen objects as they are named in this workspace.
func (p *Plan) placeChosen(choice Choice) (placed []*kube.Object, _ error) {
	archived := releasesIn(p.archive.objects)
	for _, stored := range choice.objects(p.archive.objects) {
		if r := archived[releaseOf(stored)]; r != nil && r.isTemplates() && (choice.NoSecrets || !choice.hasNamespace(r.Namespace)) {
			continue // Its record is not among the chosen.
		}
		switch object, scope := p.placed(stored), p.cluster.scope(); {
		case scope == "" || object.GetNamespace() == scope:
			placed = append(placed, object)
		case !is(object, kube.Namespaces):
			return nil, fmt.Errorf("%s has only one namespace, which cannot hold %s; add --namespace %s", p.cluster.Workspace, kube.KeyOf(object), p.archive.Namespace)
		}
	}
	return placed, nil
}

// observe returns the cluster's releases, and its object for each key whose kind it serves. That is nil if there is none.
func (p *Plan) observe(ctx context.Context, keys []kube.Key, withReleases bool) (map[kube.Key]*kube.Object, releases, error) {
	c := p.cluster
	var revisions [][]kube.Object
	var group errgroup.Group
	if withReleases {
		group.Go(func() (err error) {
			revisions, err = kube.InParallel(ctx, []kube.Kind{kube.Secrets, kube.ConfigMaps}, func(ctx context.Context, kind kube.Kind) ([]kube.Object, error) {
				return c.Client.List(ctx, kind.Key(c.scope(), ""), revisionSelector)
			})
			return err
		})
	}
	type answer struct {
		object *kube.Object
		served bool
	}
	answers, err := kube.InParallel(ctx, keys, func(ctx context.Context, key kube.Key) (answer, error) {
		object, err := c.Client.Get(kube.WithoutServerRetries(ctx), key)
		switch {
		case kube.RefusalOf(err).Cause == kube.ConversionFailed:
			return answer{served: true}, nil // The restore may bring the webhook's server back.
		case err != nil && kube.Transient(err):
			object, err = c.Client.Get(ctx, key)
		case errors.Is(err, kube.ErrNotServed):
			return answer{}, nil
		}
		return answer{object, true}, err
	})
	if err := errors.Join(err, group.Wait()); err != nil {
		return nil, nil, err
	}
	live := map[kube.Key]*kube.Object{}
	for i, key := range keys {
		if answers[i].served {
			live[key] = answers[i].object
		}
	}
	return live, releasesIn(pointers(slices.Concat(revisions...))), nil
}

func (p *Plan) checkKinds(chosen []*kube.Object, live map[kube.Key]*kube.Object) error {
	for _, object := range chosen {
		_, served := live[kube.KeyOf(object)]
		if !served && !slices.ContainsFunc(chosen, func(other *kube.Object) bool { return other.GetKind() == definitionKind && defines(other, object) }) {
			return fmt.Errorf("%s does not know the kind of %s, %s; install what defines it, or choose other namespaces", p.cluster.Workspace, kube.KeyOf(object), object.GetAPIVersion())
		}
	}
	return nil
}

// decide says what becomes of each object, given what the cluster has.
func (p *Plan) decide(chosen []*kube.Object, live map[kube.Key]*kube.Object, present releases) {
	made, restored := makers{kind: p.cluster.Kind, releases: present}, byKey(chosen)
	isTemplates := func(object *kube.Object) bool {
		by := made.of(object)
		return by == byTemplate || by == byTemplateRelease && !p.releases[releaseOf(object)]
	}
	for _, object := range chosen {
		key := kube.KeyOf(object)
		servers := slices.DeleteFunc(serversOf(object), func(server kube.Key) bool { return restored[server] != nil || live[server] != nil })
		switch now := live[key]; {
		case now != nil && isTemplates(now):
			if !is(object, kube.Namespaces) {
				p.notes = append(p.notes, fmt.Sprintf("leave %s as it is, since it is the template's", key))
			}
			continue
		case now == nil && len(servers) > 0:
			p.notes = append(p.notes, fmt.Sprintf("leave out %s, which would block the cluster without its %s", key, servers[0]))
			continue
		case now == nil:
			p.missing++
		case is(object, kube.Namespaces), is(object, kube.Claims), revisionNumber(object) > 0, isUnchanged(object, now):
		default:
			p.replaced = append(p.replaced, key)
			if r := present.of(now); r != nil && !p.releases[r.ReleaseName] {
				p.warnings = append(p.warnings, fmt.Sprintf("The record of the %s is not restored, and will not fit its objects.", r.ReleaseName))
			}
		}
		p.objects = append(p.objects, object)
	}
}

// serversOf returns the Services without which a webhook refuses every request, or an APIService breaks discovery.
func serversOf(object *kube.Object) (servers []kube.Key) {
	if name := text(object, "spec", "service", "name"); is(object, kube.APIServices) && name != "" {
		return []kube.Key{kube.Services.Key(text(object, "spec", "service", "namespace"), name)}
	}
	if object.GroupVersionKind().Group != admissionv1.GroupName {
		return nil
	}
	// Both kinds of webhook have these fields.
	if configuration, err := kube.As[admissionv1.ValidatingWebhookConfiguration](object); err == nil {
		for _, webhook := range configuration.Webhooks {
			if service := webhook.ClientConfig.Service; service != nil && ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail {
				servers = append(servers, kube.Services.Key(service.Namespace, service.Name))
			}
		}
	}
	return servers
}

// placedNamespace makes the source's own namespace this workspace's.
func (p *Plan) placedNamespace(name string) string {
	if name == p.archive.Namespace {
		return p.cluster.InnerNamespace()
	}
	return name
}

// placedName renames what is named after its workspace, as the claims of Coder's templates are.
func (p *Plan) placedName(name string) string {
	if p.archive.WorkspaceID == "" {
		return name
	}
	return strings.ReplaceAll(name, p.archive.WorkspaceID, p.cluster.WorkspaceID)
}

// placed returns an object as it is named in this workspace, and with the names that its namespace and claims have here.
func (p *Plan) placed(stored *kube.Object) *kube.Object {
	object := stored.DeepCopy()
	rename := func(in any, rule func(string) string, path ...string) {
		content, _ := in.(fields)
		if name, found, _ := unstructured.NestedString(content, path...); found {
			_ = unstructured.SetNestedField(content, rule(name), path...) // The field is there.
		}
	}
	each := func(path ...string) []any {
		found, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		list, _ := found.([]any)
		return list
	}
	rename(object.Object, p.placedNamespace, "metadata", "namespace")
	rename(object.Object, p.placedNamespace, "metadata", "annotations", releaseNamespace)
	switch pods, runsPods := workload.Of(workload.New(object.GroupVersionKind())); {
	case is(object, kube.Claims):
		rename(object.Object, p.placedName, "metadata", "name")
	case is(object, kube.RoleBindings):
		for _, subject := range each("subjects") {
			rename(subject, p.placedNamespace, "namespace")
		}
	case runsPods:
		for _, volume := range each(append(pods.Path, "spec", "volumes")...) {
			rename(volume, p.placedName, "persistentVolumeClaim", "claimName")
		}
	case revisionNumber(object) > 0 && object.GetNamespace() != stored.GetNamespace():
		moveRevision(object, stored.GetNamespace(), object.GetNamespace())
	}
	return object
}

func (p *Plan) showObjects(line func(format string, args ...any)) {
	for _, key := range p.replaced {
		line("replace %s", key)
	}
	if p.missing > 0 {
		line("create %s", english.Plural(p.missing, "missing object", ""))
	}
	if len(p.objects) > 0 && len(p.replaced)+p.missing+len(p.surplus) == 0 {
		line("replace no object, since the workspace has them all as the snapshot does")
	}
	for _, note := range p.notes {
		line("%s", note)
	}
}
