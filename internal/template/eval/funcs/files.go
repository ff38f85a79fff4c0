package funcs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// Root is the absolute path at which a template sees itself. It is on no disk.
const Root = "/template"

func (l *library) files() table {
	t := table{
		"abspath":  ofString("path", func(name string) (string, error) { return absolute(name), nil }),
		"basename": ofString("path", func(name string) (string, error) { return path.Base(name), nil }),
		"dirname":  ofString("path", func(name string) (string, error) { return path.Dir(name), nil }),
		"pathexpand": ofString("path", func(name string) (string, error) {
			if strings.HasPrefix(name, "~") {
				return "", errors.New("a template cannot see the provisioner's home directory; write the workspace's path in full")
			}
			return name, nil
		}),
		"file": ofString("path", func(name string) (string, error) {
			text, err := l.readText(name)
			return string(text), err
		}),
		"filebase64":     l.ofContent(base64.StdEncoding.EncodeToString),
		"fileexists":     ofStrings("path", cty.Bool, l.fileExists),
		"fileset":        ofStrings("path pattern", cty.Set(cty.String), l.fileSet),
		"templatefile":   l.templateFile(),
		"templatestring": l.templateString(),
	}
	for name, digest := range digests() {
		t["file"+name] = l.ofContent(digest)
	}
	return t
}

func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(Root, name)
}

// confine turns a template's path into one of its file system.
func confine(name string) (string, error) {
	inside, ok := strings.CutPrefix(absolute(name)+"/", Root+"/")
	if !ok || strings.HasPrefix(name, "~") {
		return "", fmt.Errorf("%q is outside the template; file functions read only the files that were pushed with it", name)
	}
	return path.Clean(inside), nil
}

// find returns the path and the size of the regular file that a template names.
func find(files fs.FS, name string) (inside string, size int64, err error) {
	if inside, err = confine(name); err != nil {
		return "", 0, err
	}
	info, err := fs.Stat(files, inside)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", 0, fmt.Errorf("the template has no file %q; a path starts at the template's root, or at ${path.module}", name)
	case err != nil:
		return "", 0, err
	case !info.Mode().IsRegular():
		return "", 0, fmt.Errorf("%q is not a regular file", name)
	}
	return inside, info.Size(), nil
}

func (l *library) read(name string) ([]byte, error) {
	inside, size, err := find(l.Files, name)
	if err != nil {
		return nil, err
	}
	l.Meter.Expect(float64(size))
	return fs.ReadFile(l.Files, inside)
}

// Content returns a file of the template as filebase64 reads it.
func Content(files fs.FS, name string) ([]byte, error) {
	inside, _, err := find(files, name)
	if err != nil {
		return nil, err
	}
	content, err := fs.ReadFile(files, inside)
	return asSaved(content), err
}

func (l *library) readText(name string) ([]byte, error) {
	content, err := l.read(name)
	if err != nil {
		return nil, err
	}
	text, err := syntax.Text(content)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q as text: %w, or use filebase64", name, err)
	}
	return text, nil
}

// ofContent makes a function of any file's content.
func (l *library) ofContent(encode func([]byte) string) function.Function {
	return ofString("path", func(name string) (string, error) {
		content, err := l.read(name)
		return encode(asSaved(content)), err
	})
}

// asSaved takes UTF-8 text as the file function reads it. Any other file is taken
// as it is, also UTF-16, which the program that gets it may insist on.
func asSaved(content []byte) []byte {
	if text, notText := syntax.Text(content); notText == nil && utf8.Valid(content) && !bytes.ContainsFunc(text, isBinary) {
		return text
	}
	return content
}

func isBinary(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\n\f\x1b", r) }

func (l *library) fileExists(args []string) (cty.Value, error) {
	inside, err := confine(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	info, err := fs.Stat(l.Files, inside)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return cty.False, nil
	case err != nil:
		return cty.NilVal, err
	case !info.Mode().IsRegular():
		return cty.NilVal, fmt.Errorf("%q is not a regular file", args[0])
	}
	return cty.True, nil
}

func (l *library) fileSet(args []string) (cty.Value, error) {
	// Each pair of braces multiplies the patterns that are tried.
	const maxAlternatives = 4096
	if alternatives(args[1]) > maxAlternatives {
		l.Meter.Must(budget.Exceeded("a fileset pattern has more than %d alternatives", maxAlternatives))
	}
	base, err := confine(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	pattern, err := confine(path.Join(base, args[1]))
	if err != nil {
		return cty.NilVal, err
	}
	var names []cty.Value
	err = doublestar.GlobWalk(l.Files, pattern, func(name string, _ fs.DirEntry) error {
		l.Meter.Step()
		names = append(names, cty.StringVal(relative(base, name)))
		return nil
	}, doublestar.WithFilesOnly())
	if err != nil || len(names) == 0 {
		return cty.SetValEmpty(cty.String), err
	}
	return cty.SetVal(names), nil
}

func alternatives(pattern string) float64 {
	count := 1.0
	for part := range strings.SplitSeq(pattern, "{") {
		count *= float64(1 + strings.Count(part, ",") + strings.Count(part, "**"))
	}
	return count
}

func relative(base, name string) string {
	up := ""
	for ; base != "."; base, up = path.Dir(base), up+"../" {
		if rest, ok := strings.CutPrefix(name, base+"/"); ok {
			return up + rest
		}
	}
	return up + name
}
