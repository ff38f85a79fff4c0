package transfer

import (
	"fmt"
	"iter"
	"path"
	"strings"
)

// Patterns choose paths of a volume, each with all that is below it. They have the shell's wildcards, which match no slash.
// A pattern with a slash begins at the volume's root. One without a slash matches a name in any folder.
type Patterns []string

// ParsePatterns checks what a user has written.
func ParsePatterns(written []string) (patterns Patterns, _ error) {
	for _, text := range written {
		pattern := strings.ReplaceAll(path.Clean(text), "[!", "[^")
		if strings.Contains(strings.TrimRight(text, "/"), "/") {
			pattern = path.Join("/", pattern)
		}
		// To tar, the volume's root has the name ".".
		switch isRoot, err := path.Match(pattern, "."); {
		case err != nil:
			return nil, fmt.Errorf("%q is no pattern: %w", text, err)
		case isRoot || pattern == "/":
			return nil, fmt.Errorf("%q matches the volume's root, and so every file", text)
		case strings.Contains(text, "**") || strings.HasPrefix(text, "~/") || strings.Contains("/"+text+"/", "/../"):
			return nil, fmt.Errorf("%q is not understood; write a path from the volume's root, such as go/pkg, or a name to match in any folder, such as node_modules", text)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Exactly returns the pattern that matches one path.
func Exactly(name string) string { return wildcards.Replace(name) }

// matches says whether a pattern matches the path itself. A path is "" for the root, or begins with a slash.
func (p Patterns) matches(name string) bool {
	for _, pattern := range p {
		// This runs for every file and pattern, and the last byte settles most cases.
		if pattern == "" || !strings.HasSuffix(name, pattern[len(pattern)-1:]) && strings.IndexByte("*?]", pattern[len(pattern)-1]) < 0 {
			continue
		}
		subject := name
		if !strings.HasPrefix(pattern, "/") {
			subject = path.Base(name)
		}
		if matched, _ := path.Match(pattern, subject); matched { // ParsePatterns refuses a bad one.
			return true
		}
	}
	return false
}

// Covering returns the path or the folder above it that a pattern matches, or "".
func (p Patterns) Covering(name string) (found string) {
	for name := range upwards(name) {
		if p.matches(name) {
			found = name
		}
	}
	return found
}

// flags returns the patterns as tar's arguments.
func (p Patterns) flags() (flags []string) {
	for _, pattern := range p {
		if strings.HasPrefix(pattern, "/") {
			pattern = "." + pattern
		}
		flags = append(flags, "--exclude="+pattern)
	}
	return flags
}

// pathOf returns the path of a name as tar and find print it.
func pathOf(name string) string { return strings.TrimSuffix(path.Clean("/"+name), "/") }

// parent returns "" for the root too.
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// upwards yields a path and each folder above it, without the root.
func upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := name; at != "" && yield(at); {
			at = parent(at)
		}
	}
}
