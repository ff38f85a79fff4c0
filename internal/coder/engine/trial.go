package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Trial is an author's try of a template, with no Coder server and no cluster.
type Trial struct {
	Files                 *archive.Files
	Variables, Parameters map[string]string
	Log                   report.Sink
}

func (t Trial) request(transition proto.WorkspaceTransition, declared []eval.Variable) *proto.PlanRequest {
	req := &proto.PlanRequest{Metadata: &proto.Metadata{
		WorkspaceTransition: transition, CoderUrl: "https://coder.example.com", WorkspaceName: "default", WorkspaceOwner: "default",
	}}
	req.Metadata.WorkspaceId = workspaceID(req)
	for name, value := range t.Variables {
		sensitive := slices.ContainsFunc(declared, func(v eval.Variable) bool { return v.Name == name && v.Sensitive })
		req.VariableValues = append(req.VariableValues, &proto.VariableValue{Name: name, Value: value, Sensitive: sensitive})
	}
	for name, value := range t.Parameters {
		req.RichParameterValues = append(req.RichParameterValues, &proto.RichParameterValue{Name: name, Value: value})
	}
	return req
}

// checkParameters refuses a value that no parameter takes, which Coder would drop.
func (t Trial) checkParameters(result *eval.Result) error {
	var names []string
	for _, in := range instancesOf(result, "coder_parameter") {
		parameter, _ := in.Value.UnmarkDeep()
		if name := cty.UnknownAsNull(parameter.GetAttr("name")); !name.IsNull() {
			names = append(names, name.AsString())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Parameters)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the template has no parameter %q; it has %q", name, names)
		}
	}
	return nil
}

// Validate makes the checks of a push.
func (e *Engine) Validate(ctx context.Context, trial Trial) error {
	j := e.NewJob(trial.Log)
	defer j.Close()
	return j.scrubbed(j.validate(ram.With(ctx, j.ram), trial))
}

func (j *Job) validate(ctx context.Context, trial Trial) error {
	if _, err := j.load(ctx, trial.Files, nil); err != nil {
		return err
	}
	if _, err := j.parse(); err != nil {
		return err
	}
	started, err := j.preview(ctx, trial.request(proto.WorkspaceTransition_START, j.config.Variables()))
	if err != nil {
		return err
	}
	if err := trial.checkParameters(started.result); err != nil {
		return err
	}
	_, err = j.preview(ctx, trial.request(proto.WorkspaceTransition_STOP, j.config.Variables()))
	return err
}

// Render returns, as YAML with secrets masked, the objects that a new workspace
// has after a start, or after the stop that follows it.
func (e *Engine) Render(ctx context.Context, trial Trial, transition proto.WorkspaceTransition) (string, error) {
	j := e.NewJob(trial.Log)
	defer j.Close()
	text, err := j.render(ram.With(ctx, j.ram), trial, transition)
	return text, j.scrubbed(err)
}

func (j *Job) render(ctx context.Context, trial Trial, transition proto.WorkspaceTransition) (string, error) {
	if err := j.validate(ctx, trial); err != nil {
		return "", err
	}
	req := withTemplateNames(trial.request(proto.WorkspaceTransition_START, j.config.Variables()))
	result, diags := j.evaluate(ctx, pass{req: req})
	var spec *spec.Spec
	if !diags.HasErrors() {
		spec, diags = j.specify(ctx, pass{req: req}, result)
	}
	// The warnings have been logged. What passes a push and fails here lacks a parameter's value.
	if diags.HasErrors() {
		return "", fmt.Errorf("%w\nGive each parameter that has no default a value, with --parameter", j.check(diags))
	}
	if spec == nil {
		return "# The template has no workspace_cluster, and so no Kubernetes objects.\n", nil
	}
	build := identify(req, spec.Cluster.Home)
	build.ID = build.WorkspaceID
	renderer := render.Renderer{Spec: spec, Build: build, Site: render.Site{
		ClusterAPIVersion: "v1beta2", TLSRouteVersion: "v1", CoderNamespaces: j.engine.coderNamespaces,
	}}
	return cluster.Listing(kinds.Of(build.Kind), renderer, strings.ToLower(transition.String()), j.report.Secrets()), nil
}

func (j *Job) scrubbed(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(j.report.Scrub(err.Error()))
}
