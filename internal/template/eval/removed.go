package eval

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// removal is a removed block. Its address starts at the module that holds it.
type removal struct {
	from    string
	destroy bool
	at      hcl.Range
}

func (r *reader) readRemoved(block *hcl.Block) {
	content := layers{block.Body}.content(r.problems, []string{"from"}, header("lifecycle"), header("provisioner", "type"), header("connection"))
	removed := removal{from: r.address(block, content.Attributes, "from"), destroy: true, at: block.DefRange}
	for _, nested := range content.Blocks {
		if nested.Type == "lifecycle" {
			removed.destroy = r.flag(layers{nested.Body}.content(r.problems, []string{"destroy"}).Attributes["destroy"], true)
		} else {
			r.refuse(nested.DefRange, describeBlock(nested))
		}
	}
	r.removals = append(r.removals, removed)
}

func (r *reader) checkRemovals() {
	for _, removed := range r.removals {
		if d := r.byAddress[removed.from]; d != nil {
			r.errorf(removed.at, "Removed object still exists", "%s is still declared at %s. Remove it, or the removed block.", removed.from, d.at)
		} else if strings.Contains(removed.from, "[") {
			r.errorf(removed.at, "Invalid address", "A removed block names all instances of a resource or module. Remove the key from %s.", removed.from)
		}
	}
}

// Spared lists the resources and modules that have destroy = false, in a removed block or in their own lifecycle.
// What they have made stays when they leave the template. The addresses have no instance keys.
type Spared []string

// Covers says whether the instance with an address is one of those, or is in one of those modules.
func (s Spared) Covers(address string) bool {
	return slices.ContainsFunc(s, func(spared string) bool { return strings.HasPrefix(WithoutKeys(address)+".", spared+".") })
}

var instanceKeys = regexp.MustCompile(`\[(\d+|"(\\.|[^"\\])*")\]`)

// WithoutKeys returns the address of an instance's block, or of a module instance's call.
func WithoutKeys(address string) string { return instanceKeys.ReplaceAllString(address, "") }
