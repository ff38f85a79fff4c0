package metadata

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

const tagsType = "coder_workspace_tags"

// Tags returns the tags that route a template's builds.
func Tags(result *eval.Result) map[string]string {
	tags := map[string]string{}
	for _, in := range result.Instances {
		if in.Block.Type == tagsType {
			maps.Copy(tags, read(in).textMap("tags"))
		}
	}
	return tags
}

// TagExpressions returns the source text of each tag in the root module's .tf
// files. Coder evaluates it at each build of a template that uses classic
// parameters. Tags that are not written out one by one, or whose block may be
// absent, have no such text: those builds keep the tags of the import.
func TagExpressions(sources map[string]*hcl.File) (map[string]string, hcl.Diagnostics) {
	expressions := map[string]string{}
	var diags hcl.Diagnostics
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		file := sources[name]
		body, native := file.Body.(*hclsyntax.Body)
		if !native || path.Dir(name) != "." {
			continue
		}
		for _, item := range tagItems(body) {
			key := strings.Trim(string(item.KeyExpr.Range().SliceBytes(file.Bytes)), `"`)
			override := name == "override.tf" || strings.HasSuffix(name, "_override.tf")
			if _, taken := expressions[key]; taken && !override {
				diags = append(diags, &hcl.Diagnostic{
					Severity: hcl.DiagError,
					Summary:  "Duplicate workspace tag",
					Detail:   fmt.Sprintf("The tag %q is set already. Set each tag once.", key),
					Subject:  new(item.KeyExpr.Range()),
				})
			}
			expressions[key] = string(item.ValueExpr.Range().SliceBytes(file.Bytes))
		}
	}
	return expressions, diags
}

func tagItems(file *hclsyntax.Body) []hclsyntax.ObjectConsItem {
	var items []hclsyntax.ObjectConsItem
	for _, block := range file.Blocks {
		attrs := block.Body.Attributes
		if block.Type != "data" || len(block.Labels) == 0 || block.Labels[0] != tagsType ||
			attrs["tags"] == nil || attrs["count"] != nil || attrs["for_each"] != nil {
			continue
		}
		if literal, ok := attrs["tags"].Expr.(*hclsyntax.ObjectConsExpr); ok {
			items = append(items, literal.Items...)
		}
	}
	return items
}
