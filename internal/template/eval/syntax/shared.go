package syntax

import (
	"crypto/sha256"
	"runtime"
	"sync"
	"weak"

	"github.com/hashicorp/hcl/v2"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

type fileKey struct {
	name    string
	content [sha256.Size]byte
}

type sharedFile struct {
	file weak.Pointer[hcl.File]
	cost int
}

// inUse maps a fileKey to a sharedFile, for as long as any job holds its tree.
var inUse sync.Map

// ParseFile parses native syntax, or JSON if the name says so. The file is nil
// if the content is refused before parsing. Jobs that run the same template
// share its trees, so nothing may change one. Each reserves their memory, since
// any may be the last to hold them.
func ParseFile(account ram.Account, name string, content []byte) (*hcl.File, hcl.Diagnostics) {
	start := hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
	key := fileKey{name, sha256.Sum256(content)}
	var result parsed
	var diags hcl.Diagnostics
	if known, ok := inUse.Load(key); ok {
		result = parsed{known.(sharedFile).file.Value(), known.(sharedFile).cost}
	}
	if result.file == nil {
		step := account.Step()
		if err := step.Reserve(int64(min(len(content), MaxSource)) * ParsingCost); err != nil {
			return nil, Refusal(start, err)
		}
		defer func() { step.ReleaseAllBut(int64(result.cost)) }()
		if result, diags = parseFile(name, content); len(diags) == 0 {
			shared := sharedFile{weak.Make(result.file), result.cost}
			inUse.Store(key, shared)
			runtime.AddCleanup(result.file, func(key fileKey) { inUse.CompareAndDelete(key, shared) }, key)
		}
	} else if err := account.Reserve(int64(result.cost)); err != nil {
		return nil, Refusal(start, err)
	}
	return result.file, diags
}
