package document_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// writer makes texts in the many ways in which people write them.
type writer struct {
	*rand.Rand
	objects int
}

func (w *writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *writer) scalar() string {
	return w.pick("text", "yes", "No", "on", "~", "null", "010", "0x1F", "0o17", "1_000", "1e3", "1.0", "-0.5", "9007199254740993", "2001-01-01", "1:30",
		`"quoted"`, "'it''s'", "ü🙂", `"a\tb\u00e9"`, "!!str 12", "a#b", "[]", "{}", "[1, two]", "{x: {y: 1}}", "{x: {z: 2}}")
}

// fields returns YAML for some entries of a mapping, which is indented by two spaces.
func (w *writer) fields() string {
	var text strings.Builder
	for _, key := range []string{"a", "b", "1", "true", `"c.d/e"`} {
		switch w.IntN(7) {
		case 0, 1:
			fmt.Fprintf(&text, "  %s: %s%s\n", key, w.scalar(), w.pick("", " # why", "  "))
		case 2:
			fmt.Fprintf(&text, "  %s: %s\n    one\n\n    --- two\n", key, w.pick("|", "|-", ">", ">-"))
		case 3:
			fmt.Fprintf(&text, "  %s:\n  - %s\n  - k: %s\n", key, w.scalar(), w.scalar())
		}
	}
	return text.String() + w.pick("  z: 1\n", "  base: &base {k: 1, l: 2}\n  copy: *base\n", "  base: &base {k: 1, l: 2}\n  merged:\n    <<: *base\n    k: 3\n")
}

func (w *writer) name() string {
	w.objects++
	return fmt.Sprint("o", w.objects)
}

func (w *writer) jsonObject() string {
	return fmt.Sprintf(`{"apiVersion":"v1",%s"kind":"Thing","metadata":{"name":%q},"n":%s}`, w.pick("", "\n\t", " "), w.name(), w.pick("1", "1.5", `"\u00e9"`, "null", "9007199254740993"))
}

func (w *writer) object() string {
	switch w.IntN(8) {
	case 0:
		return w.jsonObject() + "\n"
	case 1:
		return w.jsonObject() + w.pick("", "\n", "\n\n") + w.jsonObject() + "\n"
	case 2:
		return "{apiVersion: v1, kind: Thing, metadata: {name: " + w.name() + "}, v: " + w.scalar() + "}\n"
	case 3:
		return "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(w.jsonObject(), "\n\t", "") + "\n- {apiVersion: v1, kind: Thing, metadata: {name: " + w.name() + "}}\n"
	case 4:
		return "apiVersion: v1\nkind: ThingList\nitems:\n- metadata: {name: " + w.name() + "}\n"
	}
	return w.pick("", "# A comment.\n", "\n") + "apiVersion: v1\nkind: Thing\nmetadata:\n  name: " + w.name() + "\nspec:\n" + w.fields()
}

func (w *writer) stream(part func() string) string {
	text := w.pick("", "", "---\n", "# Source: a\n---\n", "\n")
	for i := range 1 + w.IntN(3) {
		if i > 0 {
			text += w.pick("---\n", "--- # next\n", "---  \n", "---\n# nothing\n---\n", "...\n---\n")
		}
		text += part()
	}
	text += w.pick("", "", "---\n", "...\n", "\n\n")
	if w.IntN(4) == 0 {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

func (w *writer) save(t *testing.T, text string) []byte {
	encodings := []encoding.Encoding{unicode.UTF8, unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)}
	saved, err := encodings[w.IntN(len(encodings))].NewEncoder().Bytes([]byte(text))
	require.NoError(t, err)
	return saved
}

// asKubectl reads a file with the calls that kubectl makes.
func asKubectl(saved []byte) (objects []object, err error) {
	decoder := utilyaml.NewYAMLOrJSONDecoder(transform.NewReader(bytes.NewReader(saved), unicode.BOMOverride(unicode.UTF8.NewDecoder())), 4096)
	for {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, raw.Raw)
		if err != nil {
			return nil, err
		}
		if list, ok := decoded.(*unstructured.UnstructuredList); ok {
			for _, item := range list.Items {
				objects = append(objects, item.Object)
			}
		} else {
			objects = append(objects, decoded.(*unstructured.Unstructured).Object)
		}
	}
}

func TestManifestsAreReadAsKubectlReadsThem(t *testing.T) {
	random, compared := rand.New(rand.NewPCG(7, 8)), 0
	for range 1500 {
		w := &writer{Rand: random}
		text := w.stream(w.object)
		saved := w.save(t, text)
		objects, err := document.Reader{}.Objects(saved)
		if err == nil {
			require.Len(t, objects, w.objects, text)
		}
		// Where kubectl fails or drops an object, this may do better, or say why it cannot.
		if want, failed := asKubectl(saved); failed == nil && len(want) == w.objects {
			require.NoError(t, err, text)
			for i, got := range objects {
				require.Equal(t, want[i], got.Object, text)
			}
			compared++
		}
	}
	require.Greater(t, compared, 1000)
}

func TestValuesAreReadAsHelmReadsThem(t *testing.T) {
	w := &writer{Rand: rand.New(rand.NewPCG(9, 10))}
	for range 1000 {
		text := w.stream(func() string { return w.pick("one", "two") + ":\n" + w.fields() })
		want, err := loader.LoadValues(strings.NewReader(text))
		require.NoError(t, err, text)
		got, err := document.Reader{}.Mapping(w.save(t, text))
		require.NoError(t, err, text)
		require.JSONEq(t, string(document.Must(json.Marshal(want))), string(document.Must(json.Marshal(got))), text)
	}
}
