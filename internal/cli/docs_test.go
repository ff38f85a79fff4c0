package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coder/serpent"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/configuration.md")

const generated = "<!-- Generated from the flags by `make docs`. -->\n"

func TestConfigurationPageIsCurrent(t *testing.T) {
	t.Parallel()
	const path = "../../docs/configuration.md"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	written, _, found := strings.Cut(string(page), generated)
	require.True(t, found)

	want := written + generated + reference(Root())
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, string(page), "run: make docs")
}

// reference describes each option once, at the first command that has it.
func reference(root *serpent.Command) string {
	var page strings.Builder
	described := map[string]bool{}
	for _, command := range root.Children {
		fmt.Fprintf(&page, "\n## %s\n\n`provisionerd %s`: %s\n", command.Name(), command.Use, command.Short)
		var rows, repeated []string
		for _, option := range command.Options {
			switch id := option.Flag + option.Description; {
			case option.Hidden:
			case described[id]:
				repeated = append(repeated, code("--"+option.Flag))
			default:
				described[id] = true
				rows = append(rows, row(option))
			}
		}
		if len(repeated) > 0 {
			fmt.Fprintf(&page, "As above: %s.\n", strings.Join(repeated, ", "))
		}
		if len(rows) > 0 {
			fmt.Fprintf(&page, "\n| flag | variable, key in the file | default | meaning |\n| --- | --- | --- | --- |\n%s", strings.Join(rows, ""))
		}
	}
	return page.String()
}

func row(option serpent.Option) string {
	flags := code("--" + option.Flag)
	if option.FlagShorthand != "" {
		flags += ", " + code("-"+option.FlagShorthand)
	}
	meaning := option.Description
	if enum, ok := option.Value.(*serpent.Enum); ok {
		meaning += " One of " + code(strings.Join(enum.Choices, "`, `")) + "."
	}
	others := slices.DeleteFunc([]string{code(option.Env), code(option.YAML)}, func(s string) bool { return s == "" })
	return fmt.Sprintf("| %s | %s | %s | %s |\n", flags, strings.Join(others, ", "), code(strings.ReplaceAll(option.Default, ",", "`, `")), meaning)
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
