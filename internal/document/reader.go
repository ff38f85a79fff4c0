// Package document reads and writes YAML and JSON. Whatever comes from a
// template, a repository or a server is measured here before it is expanded, and
// what is read from a sensitive text stays sensitive.
package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	kubejson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
)

// How many times a document's [Size.Cost] is needed.
const (
	// decodingCopies are the parser's tree, its values, their JSON and the result.
	decodingCopies = 5
	// keptCopies are the result, what a build sends, and what the API server answers.
	keptCopies = 4
)

// Reader reads one text, with the libraries of kubectl and Helm. The zero value
// reads one that is not sensitive, outside any job.
type Reader struct {
	// RAM pays for the reading, and for the result until it is released.
	RAM ram.Account
	// Secrets is set if the text is sensitive. It is told of all that is read, and
	// errors then quote nothing.
	Secrets *scrub.Scrubber
}

// Mappings reads each document that is not empty.
func (r Reader) Mappings(content []byte) ([]map[string]any, error) {
	text, err := boundedText(content)
	if err != nil {
		return nil, err
	}
	documents, err := r.split(text)
	if err != nil {
		return nil, r.explain(err)
	}
	var mappings []map[string]any
	for _, document := range documents {
		value, err := r.decode(document)
		if err != nil {
			return nil, r.explain(err)
		}
		if value == nil {
			continue
		}
		fields, ok := value.(map[string]any)
		if !ok {
			return nil, errors.New("expected a mapping")
		}
		if r.Secrets != nil {
			r.Secrets.AddParsed(fields)
		}
		mappings = append(mappings, fields)
	}
	return mappings, nil
}

// Mapping reads documents as Helm reads values: each is merged over those before it.
func (r Reader) Mapping(content []byte) (map[string]any, error) {
	mappings, err := r.Mappings(content)
	merged := map[string]any{}
	for _, fields := range mappings {
		merged = loader.MergeMaps(merged, fields)
	}
	return merged, err
}

// JSON fills a struct from a server's answer or a module's listing.
func (r Reader) JSON(text []byte, into any) error {
	size, err := MeasureJSON(text)
	if err == nil {
		err = r.RAM.Reserve(size.Cost())
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return r.explain(&quotingError{err})
	}
	return nil
}

func boundedText(content []byte) ([]byte, error) {
	if err := checkLength(content); err != nil {
		return nil, err
	}
	return Text(content)
}

// source is the text of one document. JSON is not read as YAML, which refuses
// some characters that JSON may hold, and turns U+0085 into a space.
type source struct {
	text   []byte
	isJSON bool
	size   Size
}

// measure also refuses text after the document's end, which the decoder would drop.
func (s *source) measure(account ram.Account) (err error) {
	if s.isJSON {
		s.size, err = MeasureJSON(s.text)
		return err
	}
	first := true
	for document, err := range trees(account, s.text) {
		if !first {
			return errors.New("more text follows its end; put a line of --- between documents")
		}
		if err := cmp.Or(err, document.duplicate); err != nil {
			return err
		}
		s.size, first = document.size, false
	}
	return nil
}

// decode expands a document that was measured.
func (r Reader) decode(document source) (value any, err error) {
	kept := keptCopies * document.size.Cost()
	if r.Secrets != nil {
		kept += scrub.Cost * document.size.Cost()
	}
	step := r.RAM.Step()
	if err := step.Reserve(max(kept, decodingCopies*document.size.Cost())); err != nil {
		return nil, err
	}
	defer step.ReleaseAllBut(kept)

	text := document.text
	if !document.isJSON {
		if text, err = yaml.YAMLToJSON(text); err != nil {
			return nil, &quotingError{err}
		}
	}
	duplicates, err := kubejson.UnmarshalStrict(text, &value, kubejson.DisallowDuplicateFields)
	if err = errors.Join(append(duplicates, err)...); err != nil {
		return nil, &quotingError{err}
	}
	return value, nil
}

// quotingError is a mistake whose message may repeat the text.
type quotingError struct{ error }

var lineNumber = regexp.MustCompile(`^(?:yaml: )?(line \d+):`)

// explain keeps of a mistake in a sensitive text only where it is.
func (r Reader) explain(err error) error {
	quoting, ok := errors.AsType[*quotingError](err)
	if !ok || r.Secrets == nil {
		return err
	}
	where := "it"
	if match := lineNumber.FindStringSubmatch(quoting.Error()); match != nil {
		where = match[1]
	}
	return fmt.Errorf("%s is not valid YAML or JSON. %s", where, strings.TrimSuffix(scrub.Hidden, "."))
}

// Text turns a file's bytes into UTF-8. They are UTF-8, unless a byte order mark says UTF-16.
func Text(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), content)
	if err != nil {
		return nil, fmt.Errorf("line %d is not valid UTF-8; save it as UTF-8", bytes.Count(text, []byte("\n"))+1)
	}
	return text, nil
}

var mentionedLine = regexp.MustCompile(`\bline (\d+)\b`)

// LineOf returns the line that an error of a [Reader] names, or 0.
func LineOf(err error) (line int) {
	if err != nil {
		if match := mentionedLine.FindStringSubmatch(err.Error()); match != nil {
			line, _ = strconv.Atoi(match[1])
		}
	}
	return line
}
