package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// Plan is what a restore is about to do.
type Plan struct {
	cluster Cluster
	archive *Archive
	objects []*kube.Object
	// replaced names those of the objects that the cluster has, and withheld those that the template has there.
	replaced, withheld []kube.Key
	claims             []claimPlan
	paused             []stop
	// homes names the claims that an agent has open.
	homes []kube.Key
}

// Plan works out a restore, and refuses one that cannot succeed. It replaces nothing.
func (c Cluster) Plan(ctx context.Context, archive *Archive, choice Choice) (*Plan, error) {
	if err := choice.check(archive.objects, archive.Claims); err != nil {
		return nil, fmt.Errorf("in the snapshot, %w", err)
	}
	if err := c.recover(ctx); err != nil {
		return nil, err
	}
	p := &Plan{cluster: c, archive: archive}
	if err := p.planObjects(ctx, choice.objects(archive.objects)); err != nil {
		return nil, err
	}
	if err := p.planClaims(ctx, choice); err != nil {
		return nil, err
	}
	paused := &pause{Cluster: c, claims: p.claimKeys()}
	err := paused.plan(ctx)
	p.paused, p.homes = paused.stops, slices.DeleteFunc(p.claimKeys(), func(key kube.Key) bool { return paused.open[key] == "" })
	return p, err
}

func (p *Plan) planObjects(ctx context.Context, chosen []*kube.Object) error {
	var objects []*kube.Object
	for _, object := range chosen {
		object = p.placed(object)
		if scope := p.cluster.scope(); scope != "" && object.GetNamespace() != scope {
			if is(object, kube.Namespaces) {
				continue
			}
			return fmt.Errorf("%s has only one namespace, which cannot hold %s; add --namespace %s", p.cluster.Workspace, kube.KeyOf(object), p.archive.Namespace)
		}
		objects = append(objects, object)
	}
	live, err := kube.InParallel(ctx, objects, func(ctx context.Context, object *kube.Object) (*kube.Object, error) {
		found, err := p.cluster.Client.Get(ctx, kube.KeyOf(object))
		if !errors.Is(err, kube.ErrNotServed) {
			return found, err
		}
		if slices.ContainsFunc(objects, func(other *kube.Object) bool { return other.GetKind() == definitionKind && defines(other, object) }) {
			return nil, nil
		}
		return nil, fmt.Errorf("%s does not know the kind of %s, %s; install what defines it, or choose other namespaces", p.cluster.Workspace, kube.KeyOf(object), object.GetAPIVersion())
	})
	if err != nil {
		return err
	}
	for i, object := range objects {
		switch {
		case live[i] != nil && isProvisioners(live[i]):
			p.withheld = append(p.withheld, kube.KeyOf(object))
			continue
		case live[i] != nil && !is(object, kube.Namespaces) && !is(object, kube.Claims):
			p.replaced = append(p.replaced, kube.KeyOf(object))
		}
		p.objects = append(p.objects, object)
	}
	return nil
}

// placed returns an object as it is named in this workspace. The source's own namespace becomes
// this one's, and a claim that is named after its workspace, as in Coder's templates, is renamed.
func (p *Plan) placed(stored *kube.Object) *kube.Object {
	object := stored.DeepCopy()
	namespace := func(name string) string {
		if name == p.archive.Namespace {
			return p.cluster.InnerNamespace()
		}
		return name
	}
	object.SetNamespace(namespace(object.GetNamespace()))
	if is(object, kube.Claims) && p.archive.WorkspaceID != "" {
		object.SetName(strings.ReplaceAll(object.GetName(), p.archive.WorkspaceID, p.cluster.WorkspaceID))
	}
	if subjects, _, _ := unstructured.NestedFieldNoCopy(object.Object, "subjects"); is(object, kube.RoleBindings) {
		list, _ := subjects.([]any)
		for _, subject := range list {
			if entry, _ := subject.(fields); entry["namespace"] == p.archive.Namespace {
				entry["namespace"] = p.cluster.InnerNamespace()
			}
		}
	}
	return object
}

// Show says what the restore will replace.
func (p *Plan) Show(to io.Writer) {
	line := func(format string, args ...any) { fmt.Fprintf(to, "  "+format+"\n", args...) }
	fmt.Fprintf(to, "Restoring the snapshot of %q, taken %s, into %s will:\n", p.archive.Workspace, p.archive.Created.Format(time.DateTime+" MST"), p.cluster.Workspace)
	p.showClaims(line)
	for _, key := range p.replaced {
		line("replace %s", key)
	}
	if created := len(p.objects) - len(p.replaced); created > 0 {
		line("create %s, if missing", english.Plural(created, "more object", "more objects"))
	}
	for _, key := range p.withheld {
		line("leave %s as it is, since it is the template's", key)
	}
	for _, stop := range p.paused {
		line("pause %s meanwhile", stop.key())
	}
}
