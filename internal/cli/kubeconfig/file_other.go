//go:build !unix

package kubeconfig

import (
	"io/fs"
	"os"
)

// takeOver has nothing to do on Windows, where a new file inherits its folder's rights.
func takeOver(*os.File, fs.FileInfo) error { return nil }
