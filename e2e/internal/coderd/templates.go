package coderd

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/google/uuid"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
)

// version is a version of a template.
type version struct {
	id, templateID uuid.UUID
	name, template string
	archive        []byte
	tags           map[string]string

	// The import gives these.
	variables  []codersdk.TemplateVersionVariable
	parameters []*sdkproto.RichParameter
	modules    string
	resources  []codersdk.WorkspaceResource
}

func (s *Server) Push(_ context.Context, template, dir string, variables, given map[string]string) (coder.Job, error) {
	var archive bytes.Buffer
	if err := provisionersdk.Tar(&archive, slog.Make(), dir, provisionersdk.TemplateArchiveLimit); err != nil {
		return nil, err
	}
	tags, err := workspaceTags(dir, variables)
	if err != nil {
		return nil, err
	}
	return s.PushArchive(template, archive.Bytes(), provisionersdk.MutateTags(s.user, given, tags), variables), nil
}

// PushArchive imports any bytes with the given tags, as a client of the API can.
func (s *Server) PushArchive(template string, archive []byte, tags, variables map[string]string) (job *Job) {
	v := &version{
		id: uuid.New(), templateID: uuid.NewSHA1(s.organization, []byte(template)), name: strings.ToLower(rand.Text()[:8]), template: template,
		archive: archive, tags: provisionersdk.MutateTags(s.user, tags),
	}
	request := &proto.AcquiredJob_TemplateImport{Metadata: &sdkproto.Metadata{CoderUrl: s.URL, TemplateVersionId: v.id.String(), WorkspaceOwnerGroups: []string{"Everyone"}}}
	for name, value := range variables {
		request.UserVariableValues = append(request.UserVariableValues, &sdkproto.VariableValue{Name: name, Value: value})
	}
	s.change(func() {
		request.UserVariableValues = inherit(request.UserVariableValues, s.templates[template])
		job = s.enqueue(v, &proto.AcquiredJob{Type: &proto.AcquiredJob_TemplateImport_{TemplateImport: request}}, func() {
			imported := job.report.Completed.GetTemplateImport()
			v.variables, v.parameters, v.modules = job.variables, imported.GetRichParameters(), fileID(imported.GetModuleFilesHash())
			if files := imported.GetModuleFiles(); len(files) > 0 {
				v.modules = s.store(files)
			}
			v.resources, s.templates[template] = job.report.Resources, v
		})
	})
	return job
}

func (s *Server) DryRun(_ context.Context, template string, parameters map[string]string) (job coder.Job, _ error) {
	err := s.try(func() error {
		v, ok := s.templates[template]
		if !ok {
			return fmt.Errorf("there is no template %q", template)
		}
		job = s.enqueue(v, &proto.AcquiredJob{Type: &proto.AcquiredJob_TemplateDryRun_{TemplateDryRun: &proto.AcquiredJob_TemplateDryRun{
			RichParameterValues: v.resolve(parameters, nil), VariableValues: forJobs(v.variables),
			Metadata: &sdkproto.Metadata{CoderUrl: s.URL, WorkspaceName: "dry-run", WorkspaceOwnerGroups: []string{"Everyone"}},
		}}}, func() {})
		return nil
	})
	return job, err
}

// resolve gives each parameter the value asked for, else its last one, else its default.
func (v *version) resolve(asked map[string]string, last []*sdkproto.RichParameterValue) (values []*sdkproto.RichParameterValue) {
	for _, parameter := range v.parameters {
		value := parameter.DefaultValue
		for _, old := range last {
			if old.Name == parameter.Name && !parameter.Ephemeral {
				value = old.Value
			}
		}
		if given, ok := asked[parameter.Name]; ok {
			value = given
		}
		values = append(values, &sdkproto.RichParameterValue{Name: parameter.Name, Value: value})
	}
	return values
}

// workspaceTags evaluates coder_workspace_tags before any provisioner does, as coderd must.
// It knows variables and count, and nothing else of the language. A file that does not parse is left to the provisioner.
func workspaceTags(dir string, given map[string]string) (map[string]string, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.tf"))
	if err != nil {
		return nil, err
	}
	variables := map[string]cty.Value{}
	var blocks []hclsyntax.Attributes
	for _, name := range files {
		file, diags := hclparse.NewParser().ParseHCLFile(name)
		if diags.HasErrors() {
			continue
		}
		for _, block := range file.Body.(*hclsyntax.Body).Blocks {
			if attr, ok := block.Body.Attributes["default"]; ok && block.Type == "variable" && len(block.Labels) == 1 {
				variables[block.Labels[0]], _ = attr.Expr.Value(nil) // unknown if it is wrong
			}
			if _, ok := block.Body.Attributes["tags"]; ok && len(block.Labels) == 2 && block.Labels[0] == "coder_workspace_tags" {
				blocks = append(blocks, block.Body.Attributes)
			}
		}
	}
	for name, value := range given {
		variables[name] = cty.StringVal(value)
	}
	tags, ctx := map[string]string{}, &hcl.EvalContext{Variables: map[string]cty.Value{"var": cty.ObjectVal(variables)}}
	for _, block := range blocks {
		if count, ok := block["count"]; ok {
			if value, _ := count.Expr.Value(ctx); value.RawEquals(cty.Zero) {
				continue
			}
		}
		value, diags := block["tags"].Expr.Value(ctx)
		if diags.HasErrors() {
			return nil, fmt.Errorf("the stand-in cannot evaluate the workspace tags: %w", diags)
		}
		if value, err = convert.Convert(value, cty.Map(cty.String)); err != nil {
			return nil, fmt.Errorf("workspace tags: %w", err)
		}
		for key, tag := range value.AsValueMap() {
			tags[key] = tag.AsString()
		}
	}
	return tags, nil
}
