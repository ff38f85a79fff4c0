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
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/source/helmchart"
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
	_, renderer, err := j.tryNew(ctx, trial)
	if err != nil {
		return "", err
	}
	if renderer.Spec == nil {
		return "# The template has no workspace_cluster, and so no Kubernetes objects.\n", nil
	}
	downloading, cancel := context.WithTimeout(ctx, chartPatience)
	defer cancel()
	charts := map[string][]*kube.Object{}
	for _, release := range renderer.Spec.Releases {
		// The push's checks have said why a chart cannot be rendered.
		if objects, err := j.renderRelease(downloading, renderer.Spec, release); err == nil {
			charts[release.Address] = helmchart.WithoutFiles(objects)
		}
	}
	return cluster.Listing(kinds.Of(renderer.Build.Kind), renderer, charts, strings.ToLower(transition.String()), j.report.Secrets()), nil
}

// tryNew returns the first start of a workspace whose names are placeholders. Its spec is nil if the template has no cluster.
func (j *Job) tryNew(ctx context.Context, trial Trial) (*proto.PlanRequest, render.Renderer, error) {
	if err := j.validate(ctx, trial); err != nil {
		return nil, render.Renderer{}, err
	}
	req := withTemplateNames(trial.request(proto.WorkspaceTransition_START, j.config.Variables()))
	result, diags := j.evaluate(ctx, pass{req: req})
	var wanted *spec.Spec
	if !diags.HasErrors() {
		wanted, diags = j.specify(ctx, pass{req: req}, result)
	}
	// The warnings have been logged. What passes a push and fails here lacks a parameter's value.
	if diags.HasErrors() {
		return nil, render.Renderer{}, fmt.Errorf("%w\nGive each parameter that has no default a value, with --parameter", j.check(diags))
	}
	if wanted == nil {
		return req, render.Renderer{}, nil
	}
	build := identify(req, wanted.Cluster.Home)
	build.ID = build.WorkspaceID
	return req, render.Renderer{Spec: wanted, Build: build, Site: render.Site{
		ClusterAPIVersion: "v1beta2", TLSRouteVersion: "v1", CoderNamespaces: j.engine.coderNamespaces,
	}}, nil
}

func (j *Job) scrubbed(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(j.report.Scrub(err.Error()))
}
