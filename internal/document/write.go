package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v2"
)

// YAML writes what encoding/json can. The result is that of sigs.k8s.io/yaml, byte
// for byte, so Helm sees no change. But that library (1.6) reads its own JSON as
// YAML on the way, and so fails on the characters of [NeedsEscapes].
func YAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var plain any
	if err := decoder.Decode(&plain); err != nil {
		return nil, err
	}
	return yaml.Marshal(withUnsigned(plain))
}

// withUnsigned keeps whole numbers just above int64 from being written with an exponent.
func withUnsigned(node any) any {
	switch node := node.(type) {
	case json.Number:
		if unsigned, err := strconv.ParseUint(node.String(), 10, 64); err == nil {
			return unsigned
		}
	case []any:
		for i, child := range node {
			node[i] = withUnsigned(child)
		}
	case map[string]any:
		for key, child := range node {
			node[key] = withUnsigned(child)
		}
	}
	return node
}

// JSONForYAML writes JSON that means the same to a reader of YAML. The API
// server reads the body of a server-side apply as YAML.
func JSONForYAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil || !NeedsEscapes(text) {
		return text, err
	}
	var escaped bytes.Buffer
	for _, c := range string(text) {
		if onlyInJSON(c) {
			fmt.Fprintf(&escaped, `\u%04x`, c)
		} else {
			escaped.WriteRune(c)
		}
	}
	return escaped.Bytes(), nil
}

// NeedsEscapes says whether JSON holds a character that YAML refuses, or takes for a line break.
func NeedsEscapes(text []byte) bool { return bytes.ContainsFunc(text, onlyInJSON) }

func onlyInJSON(c rune) bool {
	return c >= 0x7f && c <= 0x9f || c == 0xfeff || c == 0xfffe || c == 0xffff
}

// Must returns the encoding of one of the provisioner's own types, which cannot fail.
func Must(data []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return data
}

// JSONSize returns how many bytes one of the provisioner's own types takes as JSON.
func JSONSize[T any](value T) int { return len(Must(json.Marshal(value))) }
