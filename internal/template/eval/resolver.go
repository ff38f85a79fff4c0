package eval

import (
	"context"

	"github.com/hashicorp/hcl/v2"
)

// ModuleCall is a module block whose source has to be found.
type ModuleCall struct {
	// Key joins the names of the calls that lead here, such as "a.b".
	Key     string
	Source  string
	Version string
	// ParentDir is the calling module's folder, and "." for the root module.
	ParentDir string
	// Range covers the source argument.
	Range hcl.Range
}

// ModuleResolver finds modules. It is asked about a call before the calls that
// its module makes, and about the calls of one module concurrently.
type ModuleResolver interface {
	// Resolve returns the module's folder in the file system that is being
	// loaded, after adding it there if need be.
	Resolve(ctx context.Context, call ModuleCall) (dir string, err error)
}
