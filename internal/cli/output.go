package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/coder/serpent"
)

// output is the choice between a table for people and JSON for programs.
type output struct{ format string }

func (o *output) option() serpent.Option {
	return serpent.Option{
		Flag: "output", FlagShorthand: "o", Default: "table",
		Description: "The output's format.",
		Value:       serpent.EnumOf(&o.format, "table", "json"),
	}
}

func (o *output) isJSON() bool { return o.format == "json" }

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// writeRows prints rows as a JSON array, or as a table with a line of cells for each.
func writeRows[T any](w io.Writer, o output, rows []T, header []string, cells func(T) []string) error {
	if o.isJSON() {
		return writeJSON(w, append([]T{}, rows...))
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, strings.Join(header, "\t"))
	for _, row := range rows {
		line := cells(row)
		for i, cell := range line {
			// A cell may quote what a workspace's owner wrote, escape sequences too.
			line[i] = strings.Join(strings.FieldsFunc(cell, unicode.IsControl), " ")
		}
		fmt.Fprintln(table, strings.Join(line, "\t"))
	}
	return table.Flush()
}
