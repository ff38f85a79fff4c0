// Package syntax parses a template's files and prepares their expressions, so
// that no input can overflow the stack, outrun its budget or print a secret.
package syntax

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// MaxSource is the size of the longest text that is parsed.
const MaxSource = 1 << 20

// Text returns a file's text, without the carriage return that Windows adds to each line.
func Text(content []byte) ([]byte, error) {
	text, err := document.Text(content)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// Memory that parsing takes, with HCL 2.24.
const (
	// ParsingCost is needed for each byte, which may be a token, until the text is parsed.
	ParsingCost = 256
	// tokenCost and byteCost stay in the tree, and in its compiled copy.
	tokenCost, byteCost = 256, 4
)

// parsed is a file, and about how many bytes it takes.
type parsed struct {
	file *hcl.File
	cost int
}

// ParseFile parses native syntax, or JSON if the name says so, and reserves the tree's memory.
// The file is nil if the content is refused before parsing.
func ParseFile(account ram.Account, name string, content []byte) (*hcl.File, hcl.Diagnostics) {
	start := hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
	step := account.Step()
	if err := step.Reserve(int64(min(len(content), MaxSource)) * ParsingCost); err != nil {
		return nil, Refusal(start, err)
	}
	result, diags := parseFile(start, content)
	step.ReleaseAllBut(int64(result.cost))
	return result.file, diags
}

func parseFile(start hcl.Range, content []byte) (parsed, hcl.Diagnostics) {
	name := start.Filename
	text, err := Text(content)
	if err != nil {
		return parsed{}, Errorf(start, "Invalid file encoding", "Cannot read %s: %s.", name, err)
	}
	if !strings.HasSuffix(name, ".json") {
		tokens, diags := checkNative(text, start, hclsyntax.LexConfig)
		if diags.HasErrors() {
			return parsed{}, diags
		}
		file, diags := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
		return parsed{file, tokens*tokenCost + len(text)*byteCost}, diags
	}
	if diags := checkLength(text, start); diags.HasErrors() {
		return parsed{}, diags
	}
	if _, err := document.MeasureJSON(text); err != nil {
		return parsed{}, Refusal(start, err)
	}
	file, diags := json.Parse(text, name)
	// Its strings are parsed later, as templates, so each byte may yet be a token.
	return parsed{file, len(text) * tokenCost}, diags
}

// ParseTemplate parses text with ${} and %{} in it, which begins at start. It
// also returns about how many bytes the result takes.
func ParseTemplate(text []byte, start hcl.Range) (hclsyntax.Expression, int, hcl.Diagnostics) {
	tokens, diags := checkNative(text, start, hclsyntax.LexTemplate)
	if diags.HasErrors() {
		return nil, 0, diags
	}
	expr, diags := hclsyntax.ParseTemplate(text, start.Filename, start.Start)
	return expr, tokens*tokenCost + len(text)*byteCost, diags
}

// ParseExpression parses one expression, which begins at start.
func ParseExpression(text []byte, start hcl.Range) (hclsyntax.Expression, hcl.Diagnostics) {
	if _, diags := checkNative(text, start, lexBareExpression); diags.HasErrors() {
		return nil, diags
	}
	return hclsyntax.ParseExpression(text, start.Filename, start.Start)
}

// lexBareExpression adds a parenthesis, because newlines do not end an
// expression that stands alone.
func lexBareExpression(text []byte, name string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics) {
	return hclsyntax.LexExpression(append([]byte("("), text...), name, start)
}

// Errorf returns one error.
func Errorf(at hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at}}
}

// exceeded is the Extra of the error for a template that exceeds a limit.
type exceeded struct{}

// IsLimit says whether a diagnostic is that error.
func IsLimit(diag *hcl.Diagnostic) bool {
	_, found := hcl.DiagnosticExtra[exceeded](diag)
	return found
}

// Refusal reports why work was given up: a limit, or the job's end.
func Refusal(at hcl.Range, limit error) hcl.Diagnostics {
	if !budget.IsLimit(limit) {
		return Errorf(at, "Evaluation stopped", "The job ended before the template was evaluated: %s.", limit)
	}
	diags := Errorf(at, "Template exceeds a limit", "The template is refused because %s. Make it smaller or simpler.", limit)
	diags[0].Extra = exceeded{}
	return diags
}
