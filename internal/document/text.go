package document

import (
	"bytes"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text turns a file's bytes into UTF-8. They are UTF-8, unless a byte order mark says UTF-16.
func Text(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), content)
	if err != nil {
		return nil, fmt.Errorf("line %d is not valid UTF-8; save it as UTF-8", bytes.Count(text, []byte("\n"))+1)
	}
	return text, nil
}
