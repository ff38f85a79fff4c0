package eval

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// readSettings accepts a terraform block. Its version constraints concern
// programs that do not run here.
func (r *reader) readSettings(block *hcl.Block) {
	content := layers{block.Body}.content(r.problems, []string{"required_version", "experiments"},
		header("required_providers"), header("backend", "type"), header("cloud"), header("provider_meta", "provider"))
	r.text(content.Attributes["required_version"])
	if attr := content.Attributes["experiments"]; attr != nil {
		r.refuse(attr.NameRange, "experiments argument")
	}
	for _, nested := range content.Blocks {
		if nested.Type == "required_providers" {
			layers{nested.Body}.attributes(r.problems)
		} else {
			r.refuse(nested.DefRange, describeBlock(nested))
		}
	}
}

func (r *reader) checkProvider(block *hcl.Block) bool {
	content, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "alias"}}})
	alias := content.Attributes["alias"]
	if alias != nil {
		r.refuse(alias.NameRange, "alias of the "+describeBlock(block))
	}
	return alias == nil
}

// checkProviderChoice refuses a reference to any provider but the default one.
func (p *problems) checkProviderChoice(choice hcl.Expression, standard string) {
	if hcl.ExprAsKeyword(choice) != standard {
		p.refuse(choice.Range(), fmt.Sprintf("choice of a provider other than %q", standard))
	}
}

// provider is a provider block. Its arguments reach the block types of its name.
type provider struct{ body *body }

func (e *evaluation) readProvider(d *declaration) content {
	schema, known := e.providers[d.labels[0]]
	if !known {
		e.errorf(d.at, fmt.Sprintf("Unsupported provider %q", d.labels[0]),
			"provisionerd has no such provider. Remove the block, or %s.", useTerraform)
		return nil
	}
	if schema == nil {
		for _, attr := range written(d.body.attributes(&e.problems)) {
			if attr.Name != "version" {
				e.refuse(attr.NameRange, fmt.Sprintf("argument %q of the provider %q", attr.Name, d.labels[0]))
			}
		}
		return &provider{}
	}
	b, content := e.readBody(schema, d.body, d.at, []string{"version"})
	isWritten := func(name string) bool {
		return content.Attributes[name] != nil || slices.ContainsFunc(content.Blocks, func(block *hcl.Block) bool { return blockName(block) == name })
	}
	if slices.ContainsFunc(schema.Unread, isWritten) && !slices.Contains(e.result.UnreadProviders, d.labels[0]) {
		e.result.UnreadProviders = append(e.result.UnreadProviders, d.labels[0])
	}
	return &provider{b}
}

func (p *provider) link(l *linker) {
	if p.body != nil {
		p.body.link(l, use{flows: true, early: "a provider's argument"})
	}
}

func (p *provider) evaluate(f *frame) cty.Value {
	if p.body == nil {
		return cty.NilVal
	}
	return p.body.value(f, f.context(), "", map[string]hcl.Range{})
}
