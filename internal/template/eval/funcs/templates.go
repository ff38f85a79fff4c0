package funcs

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

const maxRendering = 32

type templateSource struct{ name, text string }

type template = syntax.Expr

func (l *library) templateFile() function.Function {
	return l.renderer("path", func(name string, vars cty.Value) (cty.Value, error) {
		text, err := l.readText(name)
		if err != nil {
			return cty.NilVal, err
		}
		return l.render(templateSource{name, string(text)}, vars)
	})
}

func (l *library) templateString() function.Function {
	return l.renderer("template", func(text string, vars cty.Value) (cty.Value, error) {
		value, err := l.render(templateSource{"the template string", text}, vars)
		if err != nil {
			return cty.NilVal, err
		}
		return convert.Convert(value, cty.String)
	})
}

// renderer keeps the marks on the variables, so that an error in the template
// can be shown unless it concerns a sensitive one.
func (l *library) renderer(name string, render func(string, cty.Value) (cty.Value, error)) function.Function {
	ps := params{{Name: name, Type: cty.String, AllowMarked: true}, {Name: "vars", Type: cty.DynamicPseudoType, AllowMarked: true}}
	return define(ps, cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		source, sourceMarks := args[0].Unmark()
		_, varMarks := args[1].UnmarkDeep()
		value, err := render(source.AsString(), args[1])
		switch {
		case err == nil:
			return value.WithMarks(sourceMarks, varMarks), nil
		case args[0].IsMarked():
			return cty.NilVal, err
		}
		return cty.NilVal, syntax.Safe(err)
	})
}

func (l *library) render(source templateSource, vars cty.Value) (cty.Value, error) {
	if ty := vars.Type(); !ty.IsMapType() && !ty.IsObjectType() {
		return cty.NilVal, errors.New("the variables must be a map or an object")
	}
	l.rendering++
	defer func() { l.rendering-- }()
	if l.rendering > maxRendering {
		l.Meter.Must(budget.Exceeded("templates include each other more than %d levels deep", maxRendering))
	}
	expr, diags := l.parse(source)
	if diags.HasErrors() {
		return cty.NilVal, errors.New(describe(diags))
	}
	ctx := syntax.NewContext(l.Meter, l.all).NewChild()
	ctx.Variables = map[string]cty.Value{}
	vars, marks := vars.Unmark()
	for name, value := range vars.Elements() {
		ctx.Variables[name.AsString()] = value.WithMarks(marks)
	}
	for _, ref := range expr.Refs {
		if _, ok := ctx.Variables[ref.Steps[0].Name]; !ok {
			return cty.NilVal, fmt.Errorf("%s: no variable %q was given; add it, or write $${ for a literal ${", ref.Range, ref.Steps[0].Name)
		}
	}
	value, diags := expr.Value(ctx)
	if diags.HasErrors() {
		return cty.NilVal, errors.New(describe(diags))
	}
	return value, nil
}

func (l *library) parse(source templateSource) (*template, hcl.Diagnostics) {
	if expr, ok := l.templates[source]; ok {
		return expr, nil
	}
	l.Meter.MakeRoom(min(len(source.text), syntax.MaxSource) * syntax.ParsingCost)
	parsed, cost, diags := syntax.ParseTemplate([]byte(source.text), hcl.Range{Filename: source.name, Start: hcl.InitialPos, End: hcl.InitialPos})
	if diags.HasErrors() {
		return nil, diags
	}
	l.Meter.Spend(cost)
	expr, diags := syntax.Compile(parsed)
	if !diags.HasErrors() {
		l.templates[source] = expr
	}
	return expr, diags
}
