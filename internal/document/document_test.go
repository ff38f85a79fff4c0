package document_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
)

type object = map[string]any

const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"

func asJSON(name string) string {
	return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
}

func read(t *testing.T, text string) []object {
	objects, err := document.Reader{}.Objects([]byte(text))
	require.NoError(t, err, text)
	var contents []object
	for _, each := range objects {
		contents = append(contents, each.Object)
	}
	return contents
}

func TestObjectsAreThoseThatKubectlReads(t *testing.T) {
	for text, count := range map[string]int{
		asJSON("a") + "\n" + asJSON("b") + asJSON("c"):                        3,
		asJSON("a") + "\n---\n" + asJSON("b") + "\n--- # last\n" + head:       3,
		asJSON("a") + "\n" + head:                                             2,
		"---\n# nothing\n---\n" + head + "...\n---\n":                         1,
		"{apiVersion: v1, kind: Pod, metadata: {name: a}, on: yes, n: 010}":   1,
		head + "base: &b {size: s, color: red}\ndata:\n  <<: *b\n  size: l\n": 1,
	} {
		var want []object
		for decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096); ; {
			var fields object
			if err := decoder.Decode(&fields); errors.Is(err, io.EOF) {
				break
			} else if require.NoError(t, err); fields != nil {
				want = append(want, fields)
			}
		}
		require.Len(t, want, count, text)
		wantJSON, _ := json.Marshal(want)
		gotJSON, _ := json.Marshal(read(t, text))
		require.JSONEq(t, string(wantJSON), string(gotJSON))
	}
}

func TestAByteOrderMarkIsHonoured(t *testing.T) {
	const text = head + "data: {a: ü}\n---\n" + head
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		saved, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		require.NoError(t, err)
		require.Equal(t, read(t, text), read(t, saved))
	}
	require.Equal(t, read(t, asJSON("a")+asJSON("b")), read(t, "\ufeff"+asJSON("a")+asJSON("b")))
}

func TestNothingIsDroppedSilently(t *testing.T) {
	for text, want := range map[string]string{
		head + "data: {a: b, a: c}":            `document 1: line 4: the key "a" is written twice`,
		`{"kind": "A", "kind": "B"}`:           `duplicate field "kind"`,
		"# two\n" + asJSON("a") + asJSON("b"):  "put a line of --- between documents",
		head + "---\n" + head + "data: \xfc\n": "line 8 is not valid UTF-8",
	} {
		_, err := document.Reader{}.Objects([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func TestLimitsHoldBeforeAnythingIsExpanded(t *testing.T) {
	doubling := "k0: &k0 [x, x]\n"
	for i := range 40 {
		doubling += fmt.Sprintf("k%d: &k%[1]d {l: *k%d, r: *k%[2]d}\n", i+1, i)
	}
	repeated := func(times int) string {
		return "text: &t " + strings.Repeat("x", 100<<10) + "\nlist: [" + strings.Repeat("*t, ", times) + "]\n"
	}
	for name, test := range map[string]struct{ text, want string }{
		"aliases of aliases": {doubling, "more than 500000 values"},
		"aliases of a text":  {repeated(3000), "larger than 16 MiB"},
		"a cycle":            {"a: &a [*a]", "more than 128 levels"},
		"deep YAML":          {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "more than 128 levels"},
		"deep JSON":          {strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200), "more than 128 levels"},
		"dense YAML":         {"a: [" + strings.Repeat("x,", 2*document.MaxValues) + "]", "more than 500000 values"},
		"dense JSON":         {`{"a": [` + strings.Repeat("true,", document.MaxValues) + "1]}", "more than 500000 values"},
		"a long text":        {strings.Repeat("#", document.MaxBytes+1), "larger than 16 MiB"},
		"a vast number":      {`{"a": 1e99999}`, "beyond the range"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := document.Reader{}.Objects([]byte(test.text))
			require.ErrorContains(t, err, test.want)
			_, err = document.Reader{}.Mapping([]byte(test.text))
			require.ErrorContains(t, err, test.want)
		})
	}
	_, err := document.Reader{}.Objects([]byte(strings.Repeat(head+repeated(100)+"---\n", 2)))
	require.ErrorContains(t, err, "document 2: the YAML or JSON is larger than 16 MiB", "the limits are those of all documents together")

	job := (&ram.Pool{}).Open(t.FailNow)
	require.NoError(t, job.Reserve(ram.MaxJob-8<<20))
	_, err = document.Reader{RAM: job}.Mapping([]byte(repeated(100)))
	require.ErrorIs(t, err, ram.ErrLimit)
}

func TestAMistakeInASensitiveTextQuotesNothing(t *testing.T) {
	for _, text := range []string{
		"a: *marigold", "a: !!int marigold", "marigold: 1\nmarigold: 2", `{"marigold": 1, "marigold": 2}`, "[marigold]: 1", "a: 1\n--- marigold\n", "~: marigold",
	} {
		_, err := document.Reader{}.Objects([]byte(text))
		require.ErrorContains(t, err, "marigold")
		_, err = document.Reader{Secrets: &scrub.Scrubber{}}.Objects([]byte(text))
		require.ErrorContains(t, err, "The details are hidden")
		require.NotContains(t, err.Error(), "marigold")
	}
	_, err := document.Reader{Secrets: &scrub.Scrubber{}}.Mapping([]byte("a: 1\nb: 2\nb: 3"))
	require.ErrorContains(t, err, "line 3 is not valid")
}

func TestANameIsShownIfTheTemplateWroteIt(t *testing.T) {
	const text = head + "data: {a: marigold}\n"
	for want, secrets := range map[string][]string{
		"ConfigMap settings: (sensitive)":    {text, "marigold"},
		"ConfigMap (sensitive): (sensitive)": {text, strings.TrimSpace(text)},
	} {
		var scrubber scrub.Scrubber
		scrubber.Add(secrets...)
		_, err := document.Reader{Secrets: &scrubber}.Objects([]byte(text))
		require.NoError(t, err)
		require.Equal(t, want, scrubber.Text("ConfigMap settings: marigold"))
	}
}

func randomText(random *rand.Rand, pieces []string) string {
	var text strings.Builder
	for range random.IntN(6) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func ordinaryPieces() []string {
	return []string{
		"a", "ü", "🙂", " ", "\n", "\r\n", "\t", "\x00", "\x1b", "\u00a0", "\u2028", `"`, "'", `\`, ": ", "- ", "#", "---", "<", "&", "~", "1", "0x1", "1e3", "no", "2001-01-01",
		strings.Repeat("long words ", 9),
	}
}

func TestTextArrivesAsItIs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := append(ordinaryPieces(), "\x7f", "\u0085", "\u0092", "\ufeff", "\ufffe", "\uffff")
	for range 2000 {
		want := object{"apiVersion": "v1", "kind": "A", "metadata": object{"name": "a"}, "data": object{"k" + randomText(random, pieces): randomText(random, pieces)}}
		for _, write := range []func(any) ([]byte, error){document.YAML, document.JSONForYAML} {
			text, err := write(want)
			require.NoError(t, err)
			var got object
			require.NoError(t, yaml.Unmarshal(text, &got), "%q", text)
			require.Equal(t, want, got, "%q", text)
			require.Equal(t, []object{want}, read(t, string(text)))
		}
		plain, _ := json.Marshal(want)
		require.Equal(t, []object{want}, read(t, string(plain)))
	}
}

// A changed byte in Helm values would restart every control plane.
func TestYAMLIsWrittenAsKubernetesWritesIt(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	numbers := []any{0, -1, 1.5, 1e6, 1e-7, 1e19, -1e19, 1e21, 123456789.25, math.MaxInt64, math.MinInt64, true, nil, object{}, []any{}}
	for range 1000 {
		value := object{"a10": numbers[random.IntN(len(numbers))], "a9": []any{randomText(random, ordinaryPieces())}, "b" + randomText(random, ordinaryPieces()): 1}
		want, err := yaml.Marshal(value)
		require.NoError(t, err)
		got, err := document.YAML(value)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
}
