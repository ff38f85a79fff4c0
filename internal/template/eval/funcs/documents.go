package funcs

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// guardedYAML measures a document before it is decoded: aliases let a few lines
// stand for billions of values, and the decoder recurses without a limit.
func (l *library) guardedYAML(decode function.Function) function.Function {
	return ofStrings("src", cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
		var size document.Size
		var err error
		l.Meter.Wait(func() { size, err = document.MeasureYAML(ram.From(l.Meter.Context()), []byte(args[0])) })
		if budget.IsLimit(err) {
			l.Meter.Must(err)
		}
		if l.Meter.Step(); err != nil {
			return cty.NilVal, err
		}
		l.expectDocument(size)
		return decode.Call([]cty.Value{cty.StringVal(args[0])})
	})
}

func (l *library) checkJSON(args []cty.Value) {
	size, err := document.MeasureJSON([]byte(args[0].AsString()))
	l.Meter.Must(err)
	l.expectDocument(size)
}

func (l *library) expectDocument(size document.Size) {
	l.Meter.Expect(float64(size.Values) * budget.ValueCost)
	// cty (1.18) keeps a decoder, with a buffer that doubles, for each level of JSON.
	l.Meter.MakeRoom(3*int(size.Cost()) + 4*size.Nested)
}

// checkJSONEncode counts the escapes, which take up to six bytes for one.
func (l *library) checkJSONEncode(args []cty.Value) {
	size := 0
	for _, value := range cty.DeepValues(args[0]) {
		if value.Type() == cty.String && present(value) {
			size += document.EscapedLength(value.AsString())
		}
	}
	l.Meter.Expect(float64(size))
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
