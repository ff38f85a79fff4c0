package helmrelease

import (
	"regexp"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Conflict is an object that Helm refuses to install, since it exists and is not the release's.
type Conflict struct {
	Kind, Namespace, Name string
	// Holder is the release that has the object. It is the refused release itself if no other has.
	Holder spec.ReleaseName
}

// Helm (4.2) has no typed error for a conflict.
var (
	conflictMessage = regexp.MustCompile(`(\w+) "([^"]+)" in namespace "([^"]*)" exists and cannot be imported into the current release`)
	holderMessage   = regexp.MustCompile(`"meta\.helm\.sh/release-(name|namespace)" must equal "[^"]*": current value is "([^"]*)"`)
)

// ConflictIn returns the conflict for which [Ensure] has failed. Helm finds one after it has rendered the chart, and before it writes any of its objects.
func ConflictIn(err error, refused spec.ReleaseName) (Conflict, bool) {
	object := conflictMessage.FindStringSubmatch(err.Error())
	if object == nil {
		return Conflict{}, false
	}
	conflict := Conflict{Kind: object[1], Name: object[2], Namespace: object[3], Holder: refused}
	for _, differs := range holderMessage.FindAllStringSubmatch(err.Error(), -1) {
		if differs[1] == "name" {
			conflict.Holder.Name = differs[2]
		} else {
			conflict.Holder.Namespace = differs[2]
		}
	}
	return conflict, true
}
