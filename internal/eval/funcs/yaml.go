package funcs

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"go.yaml.in/yaml/v3"

	"github.com/coder-vcluster/provisionerd/internal/eval/budget"
)

// guardedYAML measures a document before it is decoded: aliases let a few lines
// stand for billions of values, and the decoder recurses without a limit.
func (l *library) guardedYAML(decode function.Function) function.Function {
	return ofStrings("src", cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
		separators := 0
		for _, separator := range []string{",", "\n", "- ", "[", "{"} {
			separators += strings.Count(args[0], separator)
		}
		l.Meter.Expect(float64(separators) * budget.ValueCost)
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(args[0]), &document); err != nil {
			return cty.NilVal, err
		}
		size := 0
		l.measureYAML(&document, 0, &size)
		return decode.Call([]cty.Value{cty.StringVal(args[0])})
	})
}

func (l *library) measureYAML(node *yaml.Node, depth int, size *int) {
	if depth > budget.MaxDepth {
		l.Meter.Must(budget.Exceeded("YAML is nested more than %d levels deep", budget.MaxDepth))
	}
	*size += budget.ValueCost + len(node.Value)
	l.Meter.Expect(float64(*size))
	if node.Alias != nil {
		l.measureYAML(node.Alias, depth+1, size)
	}
	for _, child := range node.Content {
		l.measureYAML(child, depth+1, size)
	}
}

// checkYAMLEncode counts the indentation, which every line of a string gets.
func (l *library) checkYAMLEncode(args []cty.Value) {
	size := 0
	for path, value := range cty.DeepValues(args[0]) {
		lines := 1
		if value.Type() == cty.String && present(value) {
			lines += strings.Count(value.AsString(), "\n") + len(value.AsString())/80
		}
		size += 2 * len(path) * lines
	}
	l.Meter.Expect(float64(size))
}
