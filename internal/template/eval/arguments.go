package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

func (p *problems) compile(source hcl.Expression) *syntax.Expr {
	expr, diags := syntax.Compile(source)
	p.add(diags)
	return expr
}

// optional compiles an argument, and returns nil if it is absent.
func (p *problems) optional(attrs hcl.Attributes, name string) *syntax.Expr {
	if attrs[name] == nil {
		return nil
	}
	return p.compile(attrs[name].Expr)
}

// required is like optional, but reports at the block that it is absent.
func (p *problems) required(attrs hcl.Attributes, name string, block hcl.Range) *syntax.Expr {
	if attrs[name] == nil {
		p.missing(block, name)
	}
	return p.optional(attrs, name)
}

func (p *problems) missing(block hcl.Range, name string) {
	p.errorf(block, "Missing required argument", "The argument %q is required, but no definition was found.", name)
}

// constant returns an argument that may not refer to anything. If it is absent
// or invalid, the result is the fallback, which also gives the type.
func (p *problems) constant(meter *budget.Meter, attr *hcl.Attribute, fallback cty.Value) cty.Value {
	if attr == nil {
		return fallback
	}
	value, diags := syntax.Constant(attr.Expr, meter)
	if !p.add(diags) {
		return fallback
	}
	value, err := convert.Convert(value, fallback.Type())
	if err != nil || value.IsNull() || !value.IsKnown() {
		p.errorf(attr.Expr.Range(), "Invalid value", "The argument %q must be a %s.", attr.Name, fallback.Type().FriendlyName())
		return fallback
	}
	return value
}

func (r *reader) text(attr *hcl.Attribute) string {
	return r.constant(r.meter, attr, cty.StringVal("")).AsString()
}

func (r *reader) flag(attr *hcl.Attribute, fallback bool) bool {
	return r.constant(r.meter, attr, cty.BoolVal(fallback)).True()
}

// traversals reads a list of plain references, such as depends_on.
func (p *problems) traversals(attr *hcl.Attribute) []hcl.Traversal {
	if attr == nil {
		return nil
	}
	items, diags := hcl.ExprList(attr.Expr)
	p.add(diags)
	var list []hcl.Traversal
	for _, item := range items {
		if traversal, diags := syntax.Traversal(item); p.add(diags) {
			list = append(list, traversal)
		}
	}
	return list
}
