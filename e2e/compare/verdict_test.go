package compare

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type verdict string

const (
	equal         verdict = "equal"
	refusedByBoth verdict = "refused by both"
	// refusedByName is for a template with a block that only Terraform has.
	refusedByName verdict = "refused by name"
	different     verdict = "different"
)

// judge compares the two provisioners on one template, and fails the test unless
// they agree. It also returns what provisionerd said.
func judge(t *testing.T, tpl template) (verdict, outcome) {
	t.Helper()
	got := ours(t, tpl)
	if foreign := foreignTypes(tpl); len(foreign) > 0 {
		named := slices.ContainsFunc(foreign, func(name string) bool { return strings.Contains(got.Refusal, name) })
		if !named || got.RefusedAt != "import" || !strings.Contains(got.Refusal, "Terraform provisioner") {
			t.Errorf("the import should name one of %v and advise a Terraform provisioner; it said: %s", foreign, got.Refusal)
			return different, got
		}
		return refusedByName, got
	}
	want := theirs(t, tpl)
	if want.RefusedAt != got.RefusedAt {
		t.Errorf("Terraform refused the job %q: %s\n\nprovisionerd refused the job %q: %s", want.RefusedAt, want.Refusal, got.RefusedAt, got.Refusal)
		return different, got
	}
	if diff := difference(want.Answers, got.Answers); diff != "" {
		t.Errorf("the answers differ (-Terraform +provisionerd):\n%s", diff)
		return different, got
	}
	if want.RefusedAt != "" {
		t.Logf("Terraform: %s\n\nprovisionerd: %s", want.Refusal, got.Refusal)
		return refusedByBoth, got
	}
	return equal, got
}

var (
	blockHeader = regexp.MustCompile(`(?m)^(?:resource|data) "(\w+)"`)
	// promised restates the list in docs/language.md, so that the product
	// does not decide what it is excused from.
	promised = regexp.MustCompile(`^(coder_\w+|terraform_data|null_resource|http|random_\w+|time_(static|offset|rotating)|tls_\w+|local_(sensitive_)?file|cloudinit_config|null_data_source)$`)
)

func foreignTypes(tpl template) []string {
	var foreign []string
	for name, content := range tpl.Files {
		for _, match := range blockHeader.FindAllSubmatch(content, -1) {
			if strings.HasSuffix(name, ".tf") && !promised.Match(match[1]) {
				foreign = append(foreign, string(match[1]))
			}
		}
	}
	return foreign
}

var (
	// generated matches a UUID, or a password of 64 letters and digits.
	generated = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9A-Za-z]{64}\b`)
	// random matches those of them that are no hash. Terraform's own ids have no
	// version, so a case that compares a computed UUID writes it in capitals.
	random = regexp.MustCompile(`[-G-Z]`)
)

// difference numbers the random values of each side in the order of their first
// use. What refers to one, as a task does to its app, must therefore still agree.
func difference(want, got string) string {
	number := func(text string, isRandom func(string) bool) string {
		var seen []string
		return generated.ReplaceAllStringFunc(text, func(value string) string {
			if !isRandom(value) {
				return value
			}
			if !slices.Contains(seen, value) {
				seen = append(seen, value)
			}
			return fmt.Sprintf("(random %d)", slices.Index(seen, value))
		})
	}
	return cmp.Diff(
		number(want, func(value string) bool { return random.MatchString(value) && !strings.Contains(got, value) }),
		number(got, func(value string) bool { return !strings.Contains(want, value) }),
	)
}

func TestDifferenceExcusesOnlyRandomValues(t *testing.T) {
	const a, b, c = "aaaaaaaa-aaaa-4aaa-8aaa-aaaaaaaaaaaa", "bbbbbbbb-bbbb-4bbb-8bbb-bbbbbbbbbbbb", "cccccccc-cccc-5ccc-8ccc-cccccccccccc"
	require.Empty(t, difference(a+" "+a, c+" "+c))
	assert.NotEmpty(t, difference(a+" "+a, b+" "+c), "a reference was lost")
	assert.NotEmpty(t, difference(strings.ToUpper(c), strings.ToUpper(a)), "a computed UUID differs")
	assert.NotEmpty(t, difference(strings.Repeat("a", 64), strings.Repeat("b", 64)), "a hash differs")
	assert.NotEmpty(t, difference(a+" x", b+" y"))
}
