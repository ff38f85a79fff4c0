// Package scriptorder makes coder_script_order hold on any Coder. The protocol that this program
// speaks has no field for it, so each ordered script gets a wrapper that waits for the others.
package scriptorder

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

const (
	typeOrder  = "coder_script_order"
	typeScript = "coder_script"
)

// order says which scripts each one waits for, and whether they must succeed.
type order map[*eval.Instance]map[*eval.Instance]bool

// reader reads the rules of a template.
type reader struct {
	*eval.Result
	order order
	diags hcl.Diagnostics
	// block and rule locate the rule that is being read.
	block *eval.Instance
	rule  string
}

func (r *reader) report(severity hcl.DiagnosticSeverity, argument, summary, format string, args ...any) {
	r.diags = append(r.diags, &hcl.Diagnostic{
		Severity: severity, Summary: summary, Detail: r.block.Address + ": " + fmt.Sprintf(format, args...), Subject: new(r.block.Range(r.rule + "." + argument)),
	})
}

func (r *reader) fail(argument, format string, args ...any) {
	r.report(hcl.DiagError, argument, "Invalid script order", format, args...)
}

func attribute(in *eval.Instance, name string) cty.Value {
	whole, _ := in.Value.Unmark()
	value, _ := whole.GetAttr(name).UnmarkDeep()
	return value
}

func read(result *eval.Result) (order, hcl.Diagnostics) {
	r := &reader{Result: result, order: order{}}
	for _, r.block = range result.Instances {
		if r.block.Block.Type != typeOrder {
			continue
		}
		rules := attribute(r.block, "rule")
		if !rules.IsWhollyKnown() {
			r.fail("", "Its rules must be known at the push. Write the selectors as plain text.")
			continue
		}
		for i, rule := range rules.AsValueSlice() {
			r.rule = fmt.Sprint("rule.", i)
			r.readRule(rule)
		}
	}
	return r.order, r.diags
}

func (r *reader) readRule(rule cty.Value) {
	run, after := r.selectAll(rule, "run"), r.selectAll(rule, "after")
	phase, ok := r.phaseOf(eval.Text(rule.GetAttr("phase")), slices.Concat(run, after))
	if !ok {
		return
	}
	for _, waiting := range run {
		for _, awaited := range after {
			if phaseOf(waiting.Instance) == phase && phaseOf(awaited.Instance) == phase {
				r.add(waiting.Instance, awaited.Instance, eval.Text(rule.GetAttr("requires")) != "completion")
			}
		}
	}
}

func (r *reader) add(waiting, awaited *eval.Instance, needsSuccess bool) {
	switch {
	case waiting == awaited || r.order.leads(awaited, waiting, map[*eval.Instance]bool{}):
		r.fail("after", "%s cannot wait for %s, since it would then wait for itself. Remove one of the rules.", waiting.Address, awaited.Address)
	case !haveOneAgent(waiting, awaited):
		r.fail("after", "%s and %s belong to different agents. Order only the scripts of one agent.", waiting.Address, awaited.Address)
	case slices.ContainsFunc(r.Instances, func(in *eval.Instance) bool {
		return in.Block.Type == "coder_agent" && slices.Contains(waiting.Block.Arguments["agent_id"], in.Block) && eval.Text(attribute(in, "os")) == "windows"
	}):
		r.fail("run", "%s runs on Windows, and ordering needs sh. Make one script of them.", waiting.Address)
	case r.order[waiting] == nil:
		r.order[waiting] = map[*eval.Instance]bool{awaited: needsSuccess}
	default:
		r.order[waiting][awaited] = r.order[waiting][awaited] || needsSuccess
	}
}

// leads says whether one script waits for another, however indirectly.
func (o order) leads(from, to *eval.Instance, seen map[*eval.Instance]bool) bool {
	seen[from] = true
	for next := range o[from] {
		if next == to || !seen[next] && o.leads(next, to, seen) {
			return true
		}
	}
	return false
}

// haveOneAgent goes by the blocks that the ids come from, as long as the ids are not known.
func haveOneAgent(a, b *eval.Instance) bool {
	if first, second := attribute(a, "agent_id"), attribute(b, "agent_id"); first.IsKnown() && second.IsKnown() {
		return first.RawEquals(second)
	}
	return slices.ContainsFunc(a.Block.Arguments["agent_id"], func(agent *eval.Block) bool { return slices.Contains(b.Block.Arguments["agent_id"], agent) })
}

// selected is a script that a selector stands for. named says that the selector is not that of a module.
type selected struct {
	*eval.Instance
	named bool
}

// selectAll resolves a list of selectors. One whose block has no instance, as with count = 0, stands for nothing and is no mistake.
func (r *reader) selectAll(rule cty.Value, argument string) (scripts []selected) {
	for _, element := range rule.GetAttr(argument).AsValueSlice() {
		selector := eval.Text(element)
		address := strings.TrimPrefix(r.block.Module+"."+selector, ".")
		var declared, instantiated, found bool
		for _, block := range r.Blocks {
			declared = declared || block.Type == typeScript && isWithin(block.Address, eval.WithoutKeys(address))
		}
		for _, in := range r.Instances {
			if in.Block.Type == typeScript && isWithin(in.Address, address) {
				scripts, found = append(scripts, selected{in, strings.Contains(address, typeScript+".")}), true
			}
			instantiated = instantiated || isWithin(in.Block.Address, eval.WithoutKeys(address)) && strings.HasPrefix(in.Address, r.block.Module)
		}
		if !declared || !strings.Contains(selector, ".") || instantiated && !found && strings.Contains(selector, "[") {
			r.fail(argument, `%q names no script. Write "coder_script.NAME" or "module.NAME", as seen from this module.`, selector)
		}
	}
	return scripts
}

// isWithin says whether an address is that of a block or module, or is one of its instances, or lies in one.
func isWithin(address, outer string) bool {
	rest, ok := strings.CutPrefix(address, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// phaseOf returns "start" or "stop", and "" for a script that runs in both or in neither.
func phaseOf(script *eval.Instance) string {
	switch start, stop := attribute(script, "run_on_start").RawEquals(cty.True), attribute(script, "run_on_stop").RawEquals(cty.True); {
	case start == stop:
		return ""
	case start:
		return "start"
	}
	return "stop"
}

// phaseOf returns a rule's phase: the stated one, or else that of the scripts that it names, or else the one of its modules' scripts.
func (r *reader) phaseOf(stated string, scripts []selected) (phase string, ok bool) {
	phase = stated
	for _, script := range scripts {
		if script.named {
			phase = cmp.Or(phase, phaseOf(script.Instance))
		}
	}
	told := phase != ""
	for _, script := range scripts {
		own := phaseOf(script.Instance)
		switch phase = cmp.Or(phase, own); {
		case own == "":
			r.fail("", "%s must set exactly one of run_on_start and run_on_stop to be ordered.", script.Address)
		case own != phase && script.named:
			r.fail("phase", "%s runs at a %s, and the rule is for the %s. Give each phase its own rule.", script.Address, own, phase)
		case own != phase && !told:
			r.fail("", `The modules have scripts for both the start and the stop. Set phase = "start" or "stop".`)
		case own != phase && stated == "":
			r.report(hcl.DiagWarning, "", "Script is not ordered", "%s runs at a %s, so this rule for the %s leaves it out. Set phase = %[3]q to confirm that.", script.Address, own, phase)
			continue
		default:
			continue
		}
		return "", false
	}
	return phase, true
}
