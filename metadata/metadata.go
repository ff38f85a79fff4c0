// Package metadata turns an evaluated template, and what its provisioner knows
// beyond it, into Coder's resources, agents, parameters, presets and tags.
package metadata

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// Options is what the provisioner knows beyond the template.
type Options struct {
	// Agents maps the address of a coder_agent instance to that of the instance
	// that runs it. Any other agent is placed by Coder's own rule.
	Agents map[string]string
	// Extras maps an instance's address to what is shown on it besides the
	// template's own coder_metadata, which wins on the icon and on each key.
	Extras map[string]Extra
	// Preview says that the result is for an import or a dry run. Every user can
	// read those, so sensitive values are left out of the metadata.
	Preview bool
}

// Extra is the provisioner's own metadata for one resource.
type Extra struct {
	Icon  string
	Items []Item
}

// Item is one entry of a resource's metadata.
type Item struct {
	Key, Value string
	// Sensitive masks the value in Coder's web UI, and nowhere else.
	Sensitive bool
}

// Convert describes an evaluated template to Coder. Unknown values count as
// empty. It reports what Coder would refuse only when a build is over, so it is
// worth calling before anything is applied.
func Convert(result *eval.Result, options Options) (*proto.GraphComplete, hcl.Diagnostics) {
	c := &converter{options: options, graph: newGraph(), byType: map[string][]*eval.Instance{}}
	c.instances = slices.SortedFunc(slices.Values(result.Instances), func(a, b *eval.Instance) int {
		return cmp.Compare(a.Address, b.Address)
	})
	for _, in := range c.instances {
		c.byType[in.Block.Type] = append(c.byType[in.Block.Type], in)
	}
	declares := func(typeName string) bool {
		return slices.ContainsFunc(result.Blocks, func(b *eval.Block) bool { return b.Type == typeName })
	}
	return &proto.GraphComplete{
		Resources:             c.resources(),
		Parameters:            c.parameters(),
		Presets:               c.presets(),
		ExternalAuthProviders: c.externalAuth(),
		AiTasks:               c.aiTasks(),
		HasAiTasks:            declares("coder_ai_task"),
		HasExternalAgents:     declares("coder_external_agent"),
	}, c.diags
}

type converter struct {
	options Options
	graph   *graph
	// instances and the lists of byType are sorted by address, which is the
	// order in which Coder merges environment variables.
	instances []*eval.Instance
	byType    map[string][]*eval.Instance
	diags     hcl.Diagnostics
}

// listed returns a type's instances in the order of Terraform's JSON output, in
// which Coder shows presets: a module's children come before its own blocks.
func (c *converter) listed(typeName string) []*eval.Instance {
	module := func(in *eval.Instance) string {
		return strings.ReplaceAll("."+in.Module, ".module.", "\x00") + "\x01"
	}
	return slices.SortedStableFunc(slices.Values(c.byType[typeName]), func(a, b *eval.Instance) int {
		return cmp.Or(cmp.Compare(module(a), module(b)), cmp.Compare(a.Block.Name, b.Block.Name), cmp.Compare(index(a), index(b)))
	})
}

func (c *converter) errorf(in *eval.Instance, path, summary, format string, args ...any) {
	c.report(hcl.DiagError, in, path, summary, fmt.Sprintf(format, args...))
}

func (c *converter) warnf(in *eval.Instance, path, summary, format string, args ...any) {
	c.report(hcl.DiagWarning, in, path, summary, fmt.Sprintf(format, args...))
}

func (c *converter) report(severity hcl.DiagnosticSeverity, in *eval.Instance, path, summary, detail string) {
	c.diags = append(c.diags, &hcl.Diagnostic{Severity: severity, Summary: summary, Detail: detail, Subject: new(in.Range(path))})
}

// names finds the instances that share what must be unique.
type names map[string]*eval.Instance

// take gives a free name to an instance. If the name is taken, it returns the instance that has it.
func (n names) take(name string, in *eval.Instance) *eval.Instance {
	first := n[name]
	if first == nil {
		n[name] = in
	}
	return first
}
