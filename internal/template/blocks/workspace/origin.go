package workspace

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// origin is an argument whose value has led to a diagnostic. The Extra of this package's diagnostics is a list of them.
type origin struct {
	instance *eval.Instance
	// path is empty for the whole block.
	path string
}

// IsFedBy says whether one of some blocks has a say in the values that led to a diagnostic.
func IsFedBy(diag *hcl.Diagnostic, wanted func(*eval.Block) bool) bool {
	origins, _ := diag.Extra.([]origin)
	return slices.ContainsFunc(origins, func(o origin) bool { return o.instance.Block.IsFedBy(o.path, wanted) })
}
