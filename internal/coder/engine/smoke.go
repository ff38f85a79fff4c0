package engine

import (
	"context"
	"errors"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/workspace/smoke"
)

// SmokeSubject returns what a smoke test needs to know of a template.
func (e *Engine) SmokeSubject(ctx context.Context, trial Trial) (smoke.Subject, error) {
	j := e.NewJob(trial.Log)
	defer j.Close()
	subject, err := j.smokeSubject(ram.With(ctx, j.ram), trial)
	return subject, j.scrubbed(err)
}

func (j *Job) smokeSubject(ctx context.Context, trial Trial) (smoke.Subject, error) {
	req, r, err := j.tryNew(ctx, trial)
	if err != nil {
		return smoke.Subject{}, err
	}
	if r.Spec == nil || !r.Build.Kind.Is().Virtual {
		return smoke.Subject{}, errors.New("the smoke test makes a vcluster, and this template has none")
	}
	images, err := j.innerImages(ctx, req, r)
	if err != nil {
		return smoke.Subject{}, err
	}
	b := &build{Job: j, req: req}
	err = b.fetchShared(ctx, r.Spec)
	return smoke.Subject{Spec: r.Spec, Images: images, Secrets: j.report.Secrets()}, err
}
