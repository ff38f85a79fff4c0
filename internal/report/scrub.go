package report

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
)

// Mask stands in for a secret.
const Mask = "(sensitive)"

// minSecret is the length below which masking would garble unrelated text, and
// so give the secret away.
const minSecret = 4

// scrubber knows each secret in the forms that API servers and Go's own errors
// echo it in.
type scrubber struct{ forms map[string]bool }

func (s *scrubber) add(secrets []string) {
	if s.forms == nil {
		s.forms = map[string]bool{}
	}
	for _, secret := range secrets {
		if len(strings.TrimSpace(secret)) < minSecret || s.forms[secret] {
			continue
		}
		quoted := strconv.Quote(secret)
		encoded, _ := json.Marshal(secret) // A string always encodes.
		for _, form := range []string{
			secret, strings.TrimSpace(secret), quoted[1 : len(quoted)-1], string(encoded[1 : len(encoded)-1]),
			base64.StdEncoding.EncodeToString([]byte(secret)),
		} {
			s.forms[form] = true
		}
	}
}

// scrub marks all matches before it replaces any, so that secrets that overlap
// leave no remainder.
func (s *scrubber) scrub(text string) string {
	var hidden []bool
	for form := range s.forms {
		for from := 0; ; {
			at := strings.Index(text[from:], form)
			if at < 0 {
				break
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			for i := range len(form) {
				hidden[from+at+i] = true
			}
			from += at + 1
		}
	}
	if hidden == nil {
		return text
	}
	var out strings.Builder
	for i, hide := range hidden {
		switch {
		case !hide:
			out.WriteByte(text[i])
		case i == 0 || !hidden[i-1]:
			out.WriteString(Mask)
		}
	}
	return out.String()
}
