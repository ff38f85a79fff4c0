package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

type local struct{ value *syntax.Expr }

func (v *local) link(l *linker) { l.expression(v.value, use{flows: true}) }

func (v *local) evaluate(f *frame) cty.Value { return f.keep(f.value(v.value, f.context())) }

type output struct {
	name          string
	value         *syntax.Expr
	sensitive     bool
	dependsOn     []hcl.Traversal
	preconditions conditions
}

func (r *reader) readOutput(d *declaration) *output {
	content := d.body.content(r.problems, []string{"value", "description", "sensitive", "ephemeral", "depends_on"}, header("precondition"))
	attrs := content.Attributes
	r.text(attrs["description"])
	if r.flag(attrs["ephemeral"], false) {
		r.refuse(attrs["ephemeral"].Range, "ephemeral output")
	}
	return &output{
		name:          d.labels[0],
		value:         r.required(attrs, "value", d.at),
		sensitive:     r.flag(attrs["sensitive"], false),
		dependsOn:     r.traversals(attrs["depends_on"]),
		preconditions: r.readConditions(content.Blocks, "precondition"),
	}
}

func (o *output) link(l *linker) {
	l.expression(o.value, use{flows: true})
	l.dependOn(o.dependsOn)
	o.preconditions.link(l, use{})
}

func (o *output) evaluate(f *frame) cty.Value {
	if !o.preconditions.enforce(f, f.context(), "Output precondition failed") {
		return cty.DynamicVal
	}
	value := f.value(o.value, f.context())
	if o.sensitive {
		value = value.Mark(Sensitive)
	}
	if f.scope.parent == nil {
		if !o.sensitive && value.ContainsMarked() {
			f.errorf(f.vertex.at, "Output refers to sensitive values", "Add sensitive = true to the output %q to confirm that this is intended.", o.name)
		}
		f.result.Outputs[o.name] = value
	}
	return f.keep(value)
}
