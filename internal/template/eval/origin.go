package eval

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// origin is the source and the version of a module call. They are needed while the template is loaded,
// as by `terraform init`, so they may use only literals, functions, variables with const = true, and locals of those.
type origin struct{ source, version string }

// origin evaluates the call's two arguments.
func (c *call) origin(p *problems, value func(*syntax.Expr) cty.Value) origin {
	text := func(name string, expr *syntax.Expr) string {
		if expr == nil {
			return ""
		}
		before := p.errors
		converted, err := convert.Convert(value(expr), cty.String)
		if err == nil && converted.IsKnown() && !converted.IsNull() && !converted.IsMarked() {
			return converted.AsString()
		}
		if p.errors == before {
			p.errorf(expr.Range(), "Invalid value", "The argument %q must be a string, and not a sensitive one.", name)
		}
		return ""
	}
	return origin{text("source", c.source), text("version", c.version)}
}

func (l *loader) originOf(t *tree, c *call) (found origin) {
	defer l.survive(c.at)
	if err := l.meter.Run(func() {
		found = c.origin(&l.problems, func(expr *syntax.Expr) cty.Value { return l.early(t, expr) })
	}); err != nil {
		l.stopped(c.at, err)
	}
	return found
}

// early evaluates an expression of a module that is being loaded. After an error the value is unknown.
func (l *loader) early(t *tree, expr *syntax.Expr) cty.Value {
	ctx := syntax.NewContext(l.meter, nil)
	if len(expr.Calls) > 0 {
		if l.functions == nil {
			// As a preview, it leaves unknown what would differ in the next job.
			l.functions = syntax.NewContext(l.meter, funcs.Table(funcs.Env{Files: l.files, Meter: l.meter, Sensitive: Sensitive, Ephemeral: ephemeral, Preview: true}))
		}
		ctx = l.functions
	}
	var names branch
	for _, ref := range expr.Refs {
		if root := ref.Steps[0].Name; root != "path" && len(ref.Steps) > 1 {
			names.put([]string{root, ref.Steps[1].Name}, l.declared(t, root+"."+ref.Steps[1].Name, ref.Range))
		}
	}
	value, diags := expr.Value(extend(extend(ctx, builtins(t.dir, false)), names.values()))
	if !l.add(diags) {
		return cty.DynamicVal
	}
	l.meter.Keep(value)
	return value
}

// declared returns the value of a local or of a variable with const = true.
func (l *loader) declared(t *tree, address string, at hcl.Range) cty.Value {
	if value, met := t.constants[address]; met {
		return value
	}
	if t.constants == nil {
		t.constants = map[string]cty.Value{}
	}
	t.constants[address] = cty.DynamicVal // A cycle ends here.
	var declared content
	if d := t.byAddress[address]; d != nil {
		declared = d.content
	}
	if v, ok := declared.(*variable); ok && v.constant {
		t.constants[address] = l.constantVariable(t, v)
	} else if named, ok := declared.(*local); ok {
		t.constants[address] = l.early(t, named.value)
	} else {
		l.errorf(at, "Unknown module source", "A module's source and version cannot depend on %s. Use only literals, locals and variables with const = true.", address)
	}
	return t.constants[address]
}

func (l *loader) constantVariable(t *tree, v *variable) cty.Value {
	value := v.Default
	if t.parent == nil {
		if in := v.preset(&l.problems, l.meter, t.tfvars, l.environment); in.value != cty.NilVal {
			value = in.value
		}
	} else if expr := t.call.arguments[v.Name]; expr != nil {
		value = l.early(t.parent, expr)
	}
	if value == cty.NilVal {
		l.errorf(v.Range, "No value for required variable", "Modules are installed before Coder gives any values. Give %q a default, or set it in terraform.tfvars.", v.Name)
		return cty.DynamicVal
	}
	converted, err := v.convert(l.meter, value)
	if err != nil {
		l.errorf(v.Range, "Invalid value for variable", "The value does not suit var.%s: %s.", v.Name, err)
		return cty.DynamicVal
	}
	return converted
}

// checkOrigin refuses variables that lead to another module than the one that was loaded.
func (c *call) checkOrigin(f *frame) {
	now := c.origin(&f.problems, func(expr *syntax.Expr) cty.Value { return f.value(expr, f.context()) })
	if f.ok() && now != f.vertex.inner.origin {
		f.errorf(c.source.Range(), "Module source has changed",
			"Module %q was installed before Coder gave its values of the variables. Set the variable by its default or in terraform.tfvars, and give Coder no other value.", c.name)
	}
}
