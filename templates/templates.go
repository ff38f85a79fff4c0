// Package templates holds the example templates, and embeds the default one.
package templates

import (
	"embed"
	"io/fs"
)

// TagsFile is the file of the default template that routes its jobs to the
// daemon. Without it they go to Coder's built-in provisioners.
const TagsFile = "tags.tf"

//go:embed vcluster
var files embed.FS

// Default returns the template that `provisionerd init` writes.
func Default() fs.FS {
	folder, _ := fs.Sub(files, "vcluster") // It fails only for a malformed name.
	return folder
}
