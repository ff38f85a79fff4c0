package syntax

import (
	"crypto/sha256"
	"runtime"
	"sync"
	"weak"

	"github.com/hashicorp/hcl/v2"
)

type fileKey struct {
	name    string
	content [sha256.Size]byte
}

// inUse maps a fileKey to a weak pointer to its tree, for as long as any job holds that.
var inUse sync.Map

// ParseFile parses native syntax, or JSON if the name says so. The file is nil
// if the content is refused before parsing. Jobs that run the same template
// share its trees, so nothing may change one.
func ParseFile(name string, content []byte) (*hcl.File, hcl.Diagnostics) {
	key := fileKey{name, sha256.Sum256(content)}
	if known, ok := inUse.Load(key); ok {
		if file := known.(weak.Pointer[hcl.File]).Value(); file != nil {
			return file, nil
		}
	}
	file, diags := parseFile(name, content)
	if len(diags) == 0 {
		pointer := weak.Make(file)
		inUse.Store(key, pointer)
		runtime.AddCleanup(file, func(key fileKey) { inUse.CompareAndDelete(key, pointer) }, key)
	}
	return file, diags
}
