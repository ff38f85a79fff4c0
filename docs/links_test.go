// Package docs checks the manual.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	project = os.DirFS("..")

	codeBlock = regexp.MustCompile("(?s)```.*?```")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// link matches a link that has no scheme, and captures its file and its anchor.
	link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	// mention matches a page that a message or a comment names.
	mention = regexp.MustCompile(`\bdocs/[a-z]+\.md\b`)
)

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(project, name)
	require.NoError(t, err)
	return string(text)
}

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages, err := fs.Glob(project, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		assert.Contains(t, read(t, "README.md"), "("+page+")", "the README's table lacks the page")
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			_, err := fs.Stat(project, target)
			if assert.NoError(t, err, "a link in %s", page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "a link from %s to %s", page, target)
			}
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	mentions := 0
	for _, folder := range []string{"deploy", "e2e", "internal", "templates"} {
		require.NoError(t, fs.WalkDir(project, folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			for _, page := range mention.FindAllString(read(t, name), -1) {
				mentions++
				_, err := fs.Stat(project, page)
				assert.NoError(t, err, "named in %s", name)
			}
			return nil
		}))
	}
	require.NotZero(t, mentions)
}
