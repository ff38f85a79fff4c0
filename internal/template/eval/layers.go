package eval

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// layers is a block's body, followed by the bodies that override it.
type layers []hcl.Body

// content merges the layers. An argument replaces the one of its name, and a
// nested block all those of its type, except for lifecycle, whose arguments merge.
func (l layers) content(p *problems, arguments []string, blocks ...hcl.BlockHeaderSchema) *hcl.BodyContent {
	schema := &hcl.BodySchema{Blocks: blocks, Attributes: make([]hcl.AttributeSchema, len(arguments))}
	for i, name := range arguments {
		schema.Attributes[i].Name = name
	}
	merged := &hcl.BodyContent{Attributes: hcl.Attributes{}}
	for _, body := range l {
		content, diags := body.Content(schema)
		p.add(inOrder(diags))
		maps.Copy(merged.Attributes, content.Attributes)
		replaced := map[string]bool{}
		for _, block := range content.Blocks {
			replaced[blockName(block)] = block.Type != "lifecycle"
		}
		merged.Blocks = slices.DeleteFunc(merged.Blocks, func(block *hcl.Block) bool { return replaced[blockName(block)] })
		merged.Blocks = append(merged.Blocks, content.Blocks...)
	}
	return merged
}

// attributes merges layers that hold arguments of any name, and no blocks.
func (l layers) attributes(p *problems) hcl.Attributes {
	merged := hcl.Attributes{}
	for _, body := range l {
		attrs, diags := body.JustAttributes()
		p.add(diags)
		maps.Copy(merged, attrs)
	}
	return merged
}

// blockName returns the type of the blocks that a nested block stands for.
func blockName(block *hcl.Block) string {
	if block.Type == "dynamic" {
		return block.Labels[0]
	}
	return block.Type
}

func header(name string, labels ...string) hcl.BlockHeaderSchema {
	return hcl.BlockHeaderSchema{Type: name, LabelNames: labels}
}

// written returns arguments in the order in which they stand.
func written(attrs hcl.Attributes) []*hcl.Attribute {
	return slices.SortedFunc(maps.Values(attrs), func(a, b *hcl.Attribute) int { return compareRanges(a.Range, b.Range) })
}

// inOrder sorts diagnostics that HCL gives in the order of a map.
func inOrder(diags hcl.Diagnostics) hcl.Diagnostics {
	slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int {
		if a.Subject == nil || b.Subject == nil {
			return 0
		}
		return compareRanges(*a.Subject, *b.Subject)
	})
	return diags
}

func compareRanges(a, b hcl.Range) int {
	return cmp.Or(cmp.Compare(a.Filename, b.Filename), cmp.Compare(a.Start.Byte, b.Start.Byte))
}
