package spares

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/lifecycle"
	"github.com/coder-vcluster/provisionerd/internal/render"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// Wish is what a template asks of the spares.
type Wish struct {
	Cluster                     spec.Cluster
	Template, Version, CoderURL string
}

// Pool is the spares that fit a wish.
type Pool struct {
	Stock
	Wish
	// Key is the [Spare.Pool] of its spares.
	Key    string
	Report *report.Reporter
}

// Open finds the pool of a wish. It fails with [cluster.ErrNoSpares] where new clusters are not the built-in installer's.
func Open(ctx context.Context, hosts Stock, wish Wish, reporter *report.Reporter) (*Pool, error) {
	p := &Pool{Stock: hosts, Wish: wish, Report: reporter}
	var err error
	p.Key, err = lifecycle.SparePool(ctx, hosts.Fleet, p.build(uuid.Nil.String()), wish.Cluster)
	return p, err
}

func (p *Pool) build(id string) spec.Build {
	return spec.Build{ID: "spare-" + uuid.NewString(), Layout: layoutOf(id, p.Host), Template: p.Template, CoderURL: p.CoderURL}
}

func (p *Pool) has(spare Spare) bool { return spare.Pool == p.Key && spare.CoderURL == p.CoderURL }

// Take gives a workspace a spare that runs, and says whether there was one. The next build of the
// workspace finds that namespace by its label, so nothing is lost if this one goes no further.
func (p *Pool) Take(ctx context.Context, workspaceID string) (bool, error) {
	all, err := p.List(ctx)
	if err != nil {
		return false, err
	}
	for _, spare := range all {
		if !p.has(spare) || p.Inspect(ctx, spare).State != cluster.Running {
			continue
		}
		if _, err := p.relabel(ctx, spare, map[string]any{spec.LabelSparePool: nil, spec.LabelWorkspaceID: workspaceID}); err != nil {
			return false, err
		}
		// A write whose answer was lost is sent again, and then conflicts with itself. So the result is read.
		if taken, err := p.settle(ctx, spare, workspaceID); taken || err != nil {
			return taken, err
		}
	}
	return false, nil
}

// settle says whether a workspace has a namespace now. A build that was paused until a newer one had made
// or taken another gives up the spare that it took, which no build would ever find.
func (p *Pool) settle(ctx context.Context, spare Spare, workspaceID string) (bool, error) {
	client, err := p.client()
	if err != nil {
		return false, err
	}
	owned, err := kube.List[corev1.Namespace](ctx, client, kube.Namespaces.Key("", ""), spec.LabelWorkspaceID+"="+workspaceID+","+spec.LabelManagedBy+"="+spec.ManagedBy)
	owned = slices.DeleteFunc(owned, func(namespace *corev1.Namespace) bool { return !spec.IsHostNamespace(namespace) })
	i := slices.IndexFunc(owned, func(namespace *corev1.Namespace) bool { return namespace.Name == spare.Namespace })
	if err != nil || i < 0 || len(owned) == 1 {
		return len(owned) > 0, err
	}
	spare.namespace = owned[i]
	if _, err := p.relabel(ctx, spare, map[string]any{spec.LabelSparePool: retired, spec.LabelWorkspaceID: spare.ID}); err != nil {
		return false, err
	}
	return false, &report.Failure{Cause: report.Superseded, Reason: "A newer build has taken over the workspace", Remedy: "This one changes nothing more; see the newer build's log."}
}

// Fill removes the pool's broken spares and those of the template's other versions,
// and begins as many as are missing. It does not wait for them, and returns their number.
func (p *Pool) Fill(ctx context.Context) (begun int, _ error) {
	all, err := p.prune(ctx)
	if err != nil {
		return 0, err
	}
	own := slices.DeleteFunc(slices.Clone(all), func(spare Spare) bool { return !p.has(spare) })
	missing := p.Cluster.VCluster.Spares - len(own)
	if room := p.Fleet[p.Host].Options.MaxSpares - len(all); room < missing {
		p.Report.TellOperatorf("Template %s has fewer spares than it asks for, since --max-spares allows %d.", p.Template, p.Fleet[p.Host].Options.MaxSpares)
		missing = room
	}
	for number, minute := 0, time.Now().Unix()/60; missing > 0; number++ {
		// Builds that fill at once try the same names, and so do not each make all that is missing.
		id := uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%s %s %d %d", p.CoderURL, p.Key, minute, number)).String()
		if slices.ContainsFunc(all, func(spare Spare) bool { return spare.ID == id }) {
			continue
		}
		made, counts, err := p.begin(ctx, id)
		if err != nil {
			return begun, err
		}
		if made {
			begun++
		}
		if counts {
			missing--
		}
	}
	return begun, nil
}

// prune returns the spares that remain.
func (p *Pool) prune(ctx context.Context) (remaining []Spare, _ error) {
	all, err := p.List(ctx)
	errs := []error{err}
	for _, spare := range all {
		outdated := spare.CoderURL == p.CoderURL && spare.Template == p.Template && spare.Version != p.Version && spare.Pool != p.Key
		if outdated || spare.Pool == retired || p.has(spare) && time.Since(spare.Created) > installPatience && spare.IsBroken(p.Inspect(ctx, spare).State, time.Now()) {
			_, err := p.Remove(ctx, spare)
			errs = append(errs, err)
		} else {
			remaining = append(remaining, spare)
		}
	}
	return remaining, errors.Join(errs...)
}

// begin makes the spare with an id. counts says that it is one, also if somebody else has just made it.
func (p *Pool) begin(ctx context.Context, id string) (made, counts bool, _ error) {
	client, err := p.client()
	if err != nil {
		return false, false, err
	}
	build := p.build(id)
	namespace := render.Renderer{Spec: &spec.Spec{Cluster: p.Cluster}, Build: build}.Namespace()
	namespace.SetLabels(spec.Overlay(namespace.GetLabels(), map[string]string{spec.LabelSparePool: p.Key}))
	namespace.SetAnnotations(spec.Overlay(namespace.GetAnnotations(), map[string]string{annotationVersion: p.Version, spec.AnnotationBuild: build.ID}))
	if _, err := kube.Put(ctx, client, namespace); kube.IsConflict(err) {
		live, err := kube.Get[corev1.Namespace](ctx, client, kube.KeyOf(namespace))
		if live == nil || live.Annotations[spec.AnnotationBuild] != build.ID {
			return false, live != nil && isSpare(live) && live.Labels[spec.LabelSparePool] == p.Key, err
		}
	} else if err != nil {
		return false, false, err
	}
	return true, true, lifecycle.BeginSpare(ctx, p.Fleet, build, p.Cluster, p.Report)
}
