package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lifecycle"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spares"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (b *build) wish() spares.Wish {
	meta := b.req.GetMetadata()
	return spares.Wish{Cluster: b.spec.Cluster, TemplateID: meta.GetTemplateId(), Template: meta.GetTemplateName(), Version: meta.GetTemplateVersion(), CoderURL: meta.GetCoderUrl()}
}

func (b *build) openPool(ctx context.Context) (*spares.Pool, error) {
	return spares.Open(ctx, spares.Stock{Fleet: b.engine.fleet, Host: b.state.Host}, b.wish(), b.report)
}

// takeSpare gives a new workspace a spare if one runs, and then plans again, since the workspace's namespace is another now.
func (b *build) takeSpare(ctx context.Context) error {
	if _, starts := b.planned.(startAction); !starts || b.spec.Cluster.VCluster.Spares == 0 || b.workspace.Existed || b.state.Serial > 0 || b.state.SpareID != "" {
		return nil
	}
	// Shared pull secrets are among the Helm values.
	if err := b.fetchShared(ctx); err != nil {
		return err
	}
	var taken bool
	err := b.report.Step("take", "spare", func() error {
		pool, err := b.openPool(ctx)
		if err == nil {
			taken, err = pool.Take(ctx, workspaceID(b.req))
		}
		return err
	})
	if errors.Is(err, cluster.ErrNoSpares) {
		b.report.TellOperatorf("Template %s asks for spares, and gets none: %v.", b.wish().Template, err)
		return nil
	}
	if err != nil {
		return err
	}
	if b.engine.observer.Spare(taken); !taken {
		b.report.Infof("No spare cluster is ready, so a new one is made")
		b.missedSpare = true
		return nil
	}
	b.report.Infof("Taking a spare cluster")
	b.read = lifecycle.OpenToChange
	return b.plan(ctx)
}

// refill begins the spares that are missing. The workspace does not depend on them.
func (b *build) refill(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, await.Long)
	defer cancel()
	err := b.report.Step("begin", "spares", func() error {
		pool, err := b.openPool(bounded)
		if err == nil {
			_, err = pool.Fill(bounded)
		}
		return err
	})
	if err != nil && ctx.Err() == nil && !errors.Is(err, cluster.ErrNoSpares) {
		b.report.TellOperatorf("The spares of template %s were not filled: %v", b.wish().Template, err)
	}
}

// ErrSecretWish says that a template's spares need a secret that only its builds get.
var ErrSecretWish = errors.New("its image_pull_secret comes from a sensitive variable, which only builds get, so they alone make its spares")

// Wish evaluates a template as for a new workspace with the default parameters. Sensitive variables need no value.
func (e *Engine) Wish(ctx context.Context, files *archive.Files, meta *proto.Metadata, variables []*proto.VariableValue) (spares.Wish, error) {
	j := e.NewJob(report.Discard)
	defer j.Close()
	ctx = ram.With(ctx, j.ram)
	for _, variable := range variables {
		if variable.GetSensitive() {
			variable.Value = standIn
		}
	}
	b := &build{Job: j, req: &proto.PlanRequest{Metadata: meta, VariableValues: variables}}
	if _, err := j.load(ctx, files, nil); err != nil {
		return spares.Wish{}, j.scrubbed(err)
	}
	result, diags := j.evaluateUnanswered(ctx, pass{req: b.req})
	err := j.check(diags)
	if err == nil {
		b.spec, diags = j.decode(ctx, b.req, result, nil, b.record())
		err = j.check(findUnanswered(result, b.req).dropOpen(diags))
	}
	if err != nil || b.spec == nil {
		return spares.Wish{}, j.scrubbed(err)
	}
	if err := b.fetchShared(ctx); err != nil {
		return spares.Wish{}, j.scrubbed(err)
	}
	if slices.ContainsFunc(b.spec.Cluster.PullSecrets, func(login spec.PullSecret) bool { return strings.Contains(login.Username+login.Password, standIn) }) {
		return spares.Wish{}, ErrSecretWish
	}
	return b.wish(), nil
}
