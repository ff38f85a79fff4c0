package workspace

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

var update = flag.Bool("update", false, "rewrite docs/blocks.md")

func TestBlocksPageIsCurrent(t *testing.T) {
	const path = "../../../../docs/blocks.md"
	var page strings.Builder
	page.WriteString("# The workspace blocks\n\n<!-- Generated from the schemas by `make docs`. -->\n")
	for _, name := range []string{TypeCluster, TypeVolume, TypePod, TypeManifest} {
		describe(t, &page, "##", name, Types("", "", nil)[eval.TypeName{Mode: eval.Managed, Name: name}].Schema(), "")
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, page.String(), string(written), "run: make docs")
}

func describe(t *testing.T, page *strings.Builder, level, name string, schema *eval.Schema, note string) {
	fmt.Fprintf(page, "\n%s %s\n\n%s%s\n\n| name | type | default | meaning |\n| --- | --- | --- | --- |\n", level, name, schema.Description, note)
	var required, optional, results []string
	for _, key := range slices.Sorted(maps.Keys(schema.Attributes)) {
		attr := schema.Attributes[key]
		require.NotEmpty(t, attr.Description, "%s.%s", name, key)
		row := func(value string) string {
			return fmt.Sprintf("| `%s` | %s | %s | %s |\n", key, typeexpr.TypeString(attr.Type), value, attr.Description)
		}
		switch {
		case attr.Required:
			required = append(required, row("required"))
		case attr.Default != cty.NilVal:
			optional = append(optional, row("`"+string(hclwrite.TokensForValue(attr.Default).Bytes())+"`"))
		case attr.Optional:
			optional = append(optional, row(""))
		case attr.Late:
			results = append(results, row("a result, once the cluster runs"))
		default:
			results = append(results, row("a result"))
		}
	}
	page.WriteString(strings.Join(slices.Concat(required, optional, results), ""))
	for _, key := range slices.Sorted(maps.Keys(schema.Blocks)) {
		block, note := schema.Blocks[key], ""
		if block.Nesting != eval.NestingSingle {
			note = " It can be repeated."
		}
		describe(t, page, "###", name+"."+key, &block.Schema, note)
	}
}
