package eval

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// maxFormerAddresses ends the search where moves lead in a circle or a spiral.
const maxFormerAddresses = 256

// move is a moved block. Its addresses start at the module that holds it.
type move struct {
	from, to string
	at       hcl.Range
}

func (r *reader) readMove(block *hcl.Block) {
	attrs := layers{block.Body}.content(r.problems, []string{"from", "to"}).Attributes
	r.moves = append(r.moves, move{r.address(block, attrs, "from"), r.address(block, attrs, "to"), block.DefRange})
}

// address reads an argument that names a resource or a module.
func (r *reader) address(block *hcl.Block, attrs hcl.Attributes, name string) string {
	if attrs[name] == nil {
		r.missing(block.DefRange, name)
		return ""
	}
	traversal, diags := hcl.AbsTraversalForExpr(attrs[name].Expr)
	if r.add(diags) && len(traversal) < 2 {
		r.errorf(attrs[name].Range, "Invalid address", "%q must name a resource or a module.", name)
	}
	var text strings.Builder
	for _, step := range traversal {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			text.WriteString(step.Name)
		case hcl.TraverseAttr:
			text.WriteString("." + step.Name)
		case hcl.TraverseIndex:
			text.WriteString(member{key: step.Key}.suffix())
		}
	}
	return text.String()
}

func (r *reader) checkMoves() {
	for _, m := range r.moves {
		if d := r.byAddress[m.from]; d != nil && !strings.HasPrefix(m.to, m.from+"[") {
			r.errorf(m.at, "Moved object still exists", "%s is still declared at %s. Remove it, or the moved block.", m.from, d.at)
		}
	}
}

// undo returns the address that an instance had before the move.
func (m move) undo(module, address string) (string, bool) {
	rest, ok := strings.CutPrefix(address, module+m.to)
	whole := !strings.HasSuffix(m.from, "]") && !strings.HasSuffix(m.to, "]")
	return module + m.from + rest, ok && (rest == "" || rest[0] == '.' || rest[0] == '[' && whole)
}

// formerAddresses returns the addresses under which earlier builds may have known
// the instance that is being evaluated, the nearest first.
func (f *frame) formerAddresses(m member) []string {
	if len(f.Memory) == 0 {
		return nil
	}
	candidates := []string{f.address}
	// Adding or removing count moves the first instance without a moved block.
	if m.key == cty.NilVal {
		candidates = append(candidates, f.address+"[0]")
	} else if single, ok := strings.CutSuffix(f.address, "[0]"); ok {
		candidates = append(candidates, single)
	}
	for s := f.scope; s != nil; s = s.parent {
		for i := 0; i < len(candidates); i++ {
			for _, mv := range s.namespace.moves {
				former, ok := mv.undo(s.prefix(), candidates[i])
				if ok && len(candidates) < maxFormerAddresses && !slices.Contains(candidates, former) {
					candidates = append(candidates, former)
				}
			}
			f.meter.Step()
		}
	}
	return candidates
}
