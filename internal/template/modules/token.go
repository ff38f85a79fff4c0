package modules

import (
	"slices"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
)

const tokenPrefix = "TF_TOKEN_"

// token finds a registry's token. In the variable's name, _ stands for a dot
// and __ for a hyphen.
func token(e fetch.Environment, host svchost.Hostname) string {
	for _, entry := range slices.Backward(e) {
		name, value, _ := strings.Cut(entry, "=")
		encoded, ok := strings.CutPrefix(name, tokenPrefix)
		if !ok {
			continue
		}
		given := strings.NewReplacer("__", "-", "_", ".").Replace(encoded)
		if named, err := svchost.ForComparison(svchost.ForDisplay(given)); err == nil && named == host {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
