package workspace

import (
	"io/fs"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// source finds where the YAML of an argument was written: in one of the template's files, or
// in a heredoc. It does that work only once there is something to report.
type source func() (written writtenText)

type writtenText struct {
	// file is empty if the text was computed, and offset is the number of lines before it.
	file   string
	offset int
	lines  document.Lines
}

func (c *checker) sourceOf(b body, argument string) source {
	return sync.OnceValue(func() (written writtenText) {
		value, _ := b.instance.Value.UnmarkDeep()
		for name := range strings.SplitSeq(argument, ".") {
			value = value.GetAttr(name)
		}
		if value = cty.UnknownAsNull(value); value.IsNull() {
			return written
		}
		text, at := value.AsString(), b.instance.Range(argument)
		if written.file = fileWith(c.files, text); written.file == "" && strings.HasSuffix(text, "\n") && isHeredoc(c.files, at) &&
			at.End.Line-at.Start.Line == strings.Count(text, "\n")+1 {
			written.file, written.offset = at.Filename, at.Start.Line
		}
		if written.file != "" {
			written.lines = c.documents.Lines([]byte(text))
		}
		return written
	})
}

// locate moves a diagnostic from the argument to the line of an object's field, where that is known.
func (s source) locate(diag *hcl.Diagnostic, kind, namespace, name, field string) {
	written := s()
	if line := written.lines.Of(kind, namespace, name, field); line > 0 {
		at := hcl.Pos{Line: written.offset + line, Column: 1}
		diag.Subject = &hcl.Range{Filename: written.file, Start: at, End: at}
	}
}

func fileWith(files fs.FS, text string) (found string) {
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil //nolint:nilerr // What cannot be read is not the source.
		}
		// UTF-16 with Windows' line ends takes up to four times the room.
		if info, err := entry.Info(); err == nil && info.Size() >= int64(len(text)/2) && info.Size() <= int64(4*len(text)+2) && readText(files, name) == text {
			found = name
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func isHeredoc(files fs.FS, at hcl.Range) bool {
	lines := strings.Split(readText(files, at.Filename), "\n")
	return at.Start.Line <= len(lines) && strings.Contains(lines[at.Start.Line-1], "<<")
}

func readText(files fs.FS, name string) string {
	content, _ := fs.ReadFile(files, name)
	text, _ := syntax.Text(content)
	return string(text)
}

// locateText moves a diagnostic about unreadable YAML to the line of the template's file that holds that text, if one does.
func locateText(diag *hcl.Diagnostic, files fs.FS, text string, err error) {
	if line := document.LineOf(err); line > 0 && files != nil {
		if file := fileWith(files, text); file != "" {
			at := hcl.Pos{Line: line, Column: 1}
			diag.Subject = &hcl.Range{Filename: file, Start: at, End: at}
		}
	}
}
