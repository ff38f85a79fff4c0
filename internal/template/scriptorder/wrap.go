package scriptorder

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/kballard/go-shellquote"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

//go:embed wrapper.sh
var wrapper string

// Apply returns a copy of an evaluated template in which the ordered scripts are wrapped. The copy has no
// coder_script_order, which a newer Coder would apply a second time. A claimed prebuild keeps its agent, and only buildID tells the runs apart.
func Apply(result *eval.Result, buildID string) (*eval.Result, hcl.Diagnostics) {
	rules, diags := read(result)
	ids := map[*eval.Instance]int{}
	for i, in := range result.Instances {
		for _, awaited := range rules {
			if _, waits := awaited[in]; waits || rules[in] != nil {
				ids[in] = i
			}
		}
	}
	ordered := *result
	ordered.Instances = nil
	for _, in := range result.Instances {
		if _, takesPart := ids[in]; takesPart && attribute(in, "script").IsKnown() {
			in = rules.wrap(in, ids, buildID)
		}
		if in.Block.Type != typeOrder {
			ordered.Instances = append(ordered.Instances, in)
		}
	}
	return &ordered, diags
}

func (o order) wrap(script *eval.Instance, ids map[*eval.Instance]int, buildID string) *eval.Instance {
	var text strings.Builder
	fmt.Fprintf(&text, "#!/bin/sh\nbuild=%s self=%d\n%s\n", shellquote.Join(buildID), ids[script], wrapper)
	for _, awaited := range slices.SortedFunc(maps.Keys(o[script]), func(a, b *eval.Instance) int { return ids[a] - ids[b] }) {
		requirement := map[bool]string{true: "success", false: "completion"}[o[script][awaited]]
		fmt.Fprintf(&text, "await %d %s %s\n", ids[awaited], shellquote.Join(awaited.Address), requirement)
	}
	whole, marks := script.Value.Unmark()
	attrs := whole.AsValueMap()
	// The time that a script waits is not its own.
	if timeout := attribute(script, "timeout"); o[script] != nil && timeout.IsKnown() && !timeout.IsNull() && timeout.GreaterThan(cty.Zero).True() {
		fmt.Fprintf(&text, "limit %s\n", timeout.AsBigFloat().Text('f', 0))
		attrs["timeout"] = cty.Zero
	}
	own := eval.Text(attribute(script, "script"))
	fmt.Fprintf(&text, "run %s -c '%s'\n", interpreter(own), strings.ReplaceAll(own, "'", `'\''`))
	attrs["script"] = cty.StringVal(text.String()).WithSameMarks(attrs["script"])
	wrapped := *script
	wrapped.Value = cty.ObjectVal(attrs).WithMarks(marks)
	return &wrapped
}

// interpreter returns the words before -c with which Coder's agent runs a script.
func interpreter(script string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(script), "\n")
	if command, ok := strings.CutPrefix(strings.TrimSpace(line), "#!"); ok {
		if words, err := shellquote.Split(command); err == nil && len(words) > 0 {
			return shellquote.Join(words...)
		}
	}
	return `"${SHELL:-/bin/sh}"`
}
