package workspace

import (
	"bytes"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// OwnTypes are the resource types that make a template ours. Their prefix is not
// enough, since a Terraform provider may be named "workspace" too.
func OwnTypes() []string {
	return []string{TypeCluster, TypePod, TypeVolume, TypeManifest}
}

// IsDeclaredIn says whether a root module declares a resource of one of OwnTypes. A
// file that is too large or has mistakes counts too, so that the program that
// it was written for gets to say what is wrong with it.
func IsDeclaredIn(module fs.FS) bool {
	entries, _ := fs.ReadDir(module, ".") // Terraform says why a folder cannot be read.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if !strings.HasSuffix(name, ".tf") || strings.HasPrefix(name, ".") {
			return false
		}
		text, _ := fs.ReadFile(module, entry.Name())
		if decoded, err := document.Text(text); err == nil {
			text = decoded
		}
		switch {
		case !bytes.Contains(text, []byte(TypePrefix)):
			return false
		case isJSON:
			return slices.ContainsFunc(jsonResourceTypes(text), isOwnType)
		default:
			return slices.ContainsFunc(nativeResourceTypes(text), isOwnType)
		}
	})
}

func isOwnType(name string) bool { return slices.Contains(OwnTypes(), name) }

var resourceHeader = regexp.MustCompile(`(?m)^[ \t]*resource[ \t"]+([\w-]+)`)

// nativeResourceTypes reads lines, as after a mistake HCL's parser skips whole blocks.
func nativeResourceTypes(text []byte) (types []string) {
	for _, match := range resourceHeader.FindAllSubmatch(withoutProse(text), -1) {
		types = append(types, string(match[1]))
	}
	return types
}

// withoutProse blanks out comments and heredocs, which may quote a resource.
func withoutProse(text []byte) []byte {
	code := bytes.Clone(text)
	blank := func(start, end int) {
		for i := start; i < end; i++ {
			if code[i] != '\n' {
				code[i] = ' '
			}
		}
	}
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos)
	var heredocs []int
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenComment:
			blank(token.Range.Start.Byte, token.Range.End.Byte)
		case hclsyntax.TokenOHeredoc:
			heredocs = append(heredocs, token.Range.Start.Byte)
		case hclsyntax.TokenCHeredoc:
			last := len(heredocs) - 1
			blank(heredocs[last], token.Range.End.Byte)
			heredocs = heredocs[:last]
		default:
		}
	}
	return code
}

func jsonResourceTypes(text []byte) (types []string) {
	if _, err := document.MeasureJSON(text); err != nil {
		return nil // It is too deep or too large to be parsed.
	}
	file, _ := hcljson.Parse(text, "")
	content, _, _ := file.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "resource", LabelNames: []string{"type", "name"}}}})
	for _, block := range content.Blocks {
		types = append(types, block.Labels[0])
	}
	return types
}
