package document

import (
	"bytes"
	"fmt"
	"math/big"
)

// The limits of one text, with its aliases expanded. docs/language.md states them.
const (
	MaxBytes  = 16 << 20
	MaxValues = 500_000
	MaxDepth  = 128
	// MaxExponent bounds a number's digits and its binary exponent, at about 1e1233.
	MaxExponent = 4096
)

// LimitError says which limit a text went past. It quotes nothing of the text.
type LimitError struct{ reason string }

func (e *LimitError) Error() string { return e.reason }

func exceeded(format string, args ...any) error { return &LimitError{fmt.Sprintf(format, args...)} }

// Size describes documents as they are once their aliases are expanded.
type Size struct {
	// Values counts scalars, lists and mappings, but no keys.
	Values int
	// Bytes is the length of the keys and scalars, or of all of a JSON text.
	Bytes int
	// Nested is for a decoder that copies JSON once for each level: the lengths of the
	// containers around one value, where their sum is greatest.
	Nested   int
	mappings int
	// escapes is how many bytes longer they are in JSON.
	escapes int
}

// Cost is about how many bytes the documents take as maps and slices, or as JSON if that is more.
func (s Size) Cost() int64 {
	return int64(s.Bytes + s.escapes + 96*s.Values + 320*s.mappings)
}

func (s *Size) addText(text string) {
	s.Bytes += len(text)
	s.escapes += EscapedLength(text) - len(text)
}

// EscapedLength is about how long a text is in JSON, which spells some bytes with six.
func EscapedLength(text string) int {
	length := len(text)
	for _, c := range []byte(text) {
		if c < ' ' && c != '\n' && c != '\t' && c != '\r' || c == '<' || c == '>' || c == '&' {
			length += 5
		}
	}
	return length
}

func (s *Size) add(other Size) error {
	s.Values, s.mappings, s.Bytes, s.escapes = s.Values+other.Values, s.mappings+other.mappings, s.Bytes+other.Bytes, s.escapes+other.escapes
	return s.check()
}

func (s Size) check() error {
	switch {
	case s.Bytes > MaxBytes:
		return exceeded("the YAML or JSON is larger than %d MiB, with its aliases expanded", MaxBytes>>20)
	case s.Values > MaxValues:
		return exceeded("the YAML or JSON holds more than %d values, with its aliases expanded", MaxValues)
	}
	return nil
}

func checkLength(text []byte) error {
	if len(text) > MaxBytes {
		return exceeded("the YAML or JSON is larger than %d MiB", MaxBytes>>20)
	}
	return nil
}

func errDepth() error {
	return exceeded("the YAML or JSON is nested more than %d levels deep", MaxDepth)
}

// CheckNumber refuses text that spells a vast number, and no other text.
// Printing 1e600000000, or adding 1 to it, takes gigabytes.
func CheckNumber(text string) error {
	// Parsing takes quadratic time, so the start has to speak for the rest.
	number, ok := new(big.Float).SetString(text[:min(len(text), MaxExponent)])
	if !ok {
		return nil
	}
	if exponent := number.MantExp(nil); len(text) > MaxExponent || exponent > MaxExponent || exponent < -MaxExponent {
		return exceeded("a number is beyond the range of 1e-1233 to 1e1233")
	}
	return nil
}

// MeasureJSON checks JSON against the limits. Mistakes of syntax are left to the parser.
func MeasureJSON(text []byte) (Size, error) {
	if err := checkLength(text); err != nil {
		return Size{}, err
	}
	type container struct{ start, nested int }
	size, open, quoted := Size{Values: 1}, []container{{}}, false
	size.addText(string(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			if size.Values++; c == '{' {
				size.mappings++
			}
			if open = append(open, container{start: i}); len(open)-1 > MaxDepth {
				return Size{}, errDepth()
			}
		case (c == ']' || c == '}') && len(open) > 1:
			closed, outer := open[len(open)-1], &open[len(open)-2]
			outer.nested, open = max(outer.nested, closed.nested+i-closed.start), open[:len(open)-1]
		case c == ',':
			size.Values++
		case c >= '0' && c <= '9':
			length := len(text[i:]) - len(bytes.TrimLeft(text[i:], "0123456789.eE+-"))
			if err := CheckNumber(string(text[i : i+length])); err != nil {
				return Size{}, err
			}
			i += length - 1
		}
	}
	size.Nested = open[0].nested + (len(open)-1)*len(text)
	return size, size.check()
}
