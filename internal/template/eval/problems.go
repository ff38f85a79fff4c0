package eval

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// maxDiagnostics is how many errors are reported, and how many warnings.
const maxDiagnostics = 50

const useTerraform = "run this template on a Terraform provisioner"

// problems collects diagnostics, each once.
type problems struct {
	list hcl.Diagnostics
	// errors also counts those that are repeats or too many, so that a step can
	// tell whether it has added any.
	errors int
	listed map[hcl.DiagnosticSeverity]int
	seen   map[string]bool
}

// add reports whether the diagnostics are free of errors.
func (p *problems) add(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		if diag.Severity == hcl.DiagError {
			p.errors++
		}
		if p.listed[diag.Severity] == maxDiagnostics || p.seen[diag.Error()] {
			continue
		}
		if p.seen == nil {
			p.seen, p.listed = map[string]bool{}, map[hcl.DiagnosticSeverity]int{}
		}
		p.seen[diag.Error()] = true
		p.listed[diag.Severity]++
		// The expression and its context stay behind: a writer would print values.
		p.list = append(p.list, &hcl.Diagnostic{
			Severity: diag.Severity, Summary: diag.Summary, Detail: diag.Detail, Subject: diag.Subject, Context: diag.Context,
		})
	}
	return !diags.HasErrors()
}

func (p *problems) errorf(at hcl.Range, summary, format string, args ...any) {
	p.add(syntax.Errorf(at, summary, format, args...))
}

func (p *problems) warnf(at hcl.Range, summary, format string, args ...any) {
	p.add(hcl.Diagnostics{{Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at}})
}

// refuse reports a part of Terraform that has no counterpart here.
func (p *problems) refuse(at hcl.Range, what string) {
	p.errorf(at, "Unsupported "+what, "provisionerd does not support this. Remove it, or %s.", useTerraform)
}

func (p *problems) stopped(at hcl.Range, cause error) { p.add(syntax.Refusal(at, cause)) }

// abandoned reports the end of work that could not say where it was.
func abandoned(cause error) hcl.Diagnostics {
	diags := syntax.Refusal(hcl.Range{}, cause)
	diags[0].Subject = nil
	return diags
}

// alive reports whether the job still runs.
func (p *problems) alive(ctx context.Context, at hcl.Range) bool {
	if ctx.Err() != nil {
		p.stopped(at, context.Cause(ctx))
	}
	return ctx.Err() == nil
}

// survive is deferred, and turns a panic into an error at the template's line.
func (p *problems) survive(at hcl.Range) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		p.errorf(at, "Internal error", "provisionerd failed on this block (%s). Please report it.", cause)
	default: // cty's panics quote values.
		p.errorf(at, "Internal error", "provisionerd failed on this block. Please report it.")
	}
}

// didYouMean returns a sentence that names the nearest candidate, if any is near.
func didYouMean(given string, candidates iter.Seq[string]) string {
	const longest = 256
	if len(given) > longest {
		return ""
	}
	best, bound := "", min(3, len(given)/2+1)
	for _, candidate := range slices.Sorted(candidates) {
		if len(candidate) > longest {
			continue
		}
		if distance := levenshtein.Distance(given, candidate, nil); distance < bound {
			best, bound = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" Did you mean %q?", best)
}
