package std

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/crypto/bcrypt"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func randomString() *generated {
	g := randomText()
	g.publish = func(attrs map[string]cty.Value, value string) error {
		attrs["id"] = cty.StringVal(value)
		attrs["result"] = cty.StringVal(value)
		return nil
	}
	return g
}

func randomText() *generated {
	schema := &eval.Schema{Attributes: attributes{
		"keepers":          optional(cty.Map(cty.String)),
		"length":           required(cty.Number),
		"lower":            defaulted(cty.True),
		"upper":            defaulted(cty.True),
		"special":          defaulted(cty.True),
		"numeric":          {Type: cty.Bool, Optional: true, Computed: true},
		"number":           {Type: cty.Bool, Optional: true, Computed: true, Deprecated: "Use numeric instead."},
		"min_lower":        defaulted(cty.Zero),
		"min_upper":        defaulted(cty.Zero),
		"min_special":      defaulted(cty.Zero),
		"min_numeric":      defaulted(cty.Zero),
		"override_special": optional(cty.String),
		"result":           result(cty.String),
		"id":               result(cty.String),
	}}
	return &generated{schema: schema, inputs: argumentsOf(schema), prepare: prepareText, generate: generateText}
}

func prepareText(attrs map[string]cty.Value) error {
	switch numeric, number := attrs["numeric"], attrs["number"]; {
	case isSet(numeric) && isSet(number) && numeric.True() != number.True():
		return cty.GetAttrPath("number").NewErrorf("number and numeric disagree; remove number")
	case numeric.IsNull() && number.IsNull():
		attrs["numeric"] = cty.True
	case numeric.IsNull():
		attrs["numeric"] = number
	}
	attrs["number"] = attrs["numeric"]
	for name, value := range attrs {
		if name != "keepers" && !value.IsKnown() {
			return nil
		}
	}
	_, err := alphabets(attrs)
	return err
}

// alphabets returns, for each character of the result, those that it may be.
func alphabets(attrs map[string]cty.Value) ([][]rune, error) {
	length, err := whole(cty.GetAttrPath("length"), attrs["length"], 1, maxRandomLength)
	if err != nil {
		return nil, err
	}
	special := "!@#$%&*()-_=+[]{}<>:?"
	if override := attrs["override_special"]; isSet(override) && override.AsString() != "" {
		special = override.AsString()
	}
	var places [][]rune
	var allowed []rune
	for _, class := range []struct {
		name       string
		characters []rune
	}{
		{"lower", []rune("abcdefghijklmnopqrstuvwxyz")},
		{"upper", []rune("ABCDEFGHIJKLMNOPQRSTUVWXYZ")},
		{"numeric", []rune("0123456789")},
		{"special", []rune(special)},
	} {
		if attrs[class.name].True() {
			allowed = append(allowed, class.characters...)
		}
		least, err := whole(cty.GetAttrPath("min_"+class.name), attrs["min_"+class.name], 0, maxRandomLength)
		if err != nil {
			return nil, err
		}
		for range least {
			places = append(places, class.characters)
		}
	}
	if len(allowed) == 0 {
		return nil, errors.New("one of lower, upper, numeric and special must be true")
	}
	if len(places) > length {
		return nil, cty.GetAttrPath("length").NewErrorf("must be at least %d, the sum of the min_* arguments", len(places))
	}
	for len(places) < length {
		places = append(places, allowed)
	}
	return places, nil
}

func generateText(attrs map[string]cty.Value) (string, error) {
	places, err := alphabets(attrs)
	if err != nil {
		return "", err
	}
	var seed [32]byte
	if _, err := cryptorand.Read(seed[:]); err != nil {
		return "", fmt.Errorf("read random bytes: %w", err)
	}
	random := rand.New(rand.NewChaCha8(seed)) // ChaCha8 is cryptographically strong.
	text := make([]rune, len(places))
	for i, place := range random.Perm(len(places)) {
		text[i] = places[place][random.IntN(len(places[place]))]
	}
	return string(text), nil
}

// bcryptMaxBytes is how much of a password bcrypt reads.
const bcryptMaxBytes = 72

// randomPassword keeps "HASH PASSWORD" as its value, since a bcrypt hash is slow
// to make and differs each time.
func randomPassword() *generated {
	g := randomText()
	g.schema.Attributes["result"].Sensitive = true
	g.schema.Attributes["bcrypt_hash"] = &eval.Attribute{Type: cty.String, Computed: true, Sensitive: true}
	g.generate = func(attrs map[string]cty.Value) (string, error) {
		password, err := generateText(attrs)
		if err != nil {
			return "", err
		}
		hash, err := bcrypt.GenerateFromPassword([]byte(password[:min(len(password), bcryptMaxBytes)]), bcrypt.DefaultCost)
		if err != nil {
			return "", fmt.Errorf("hash the password: %w", err)
		}
		return string(hash) + " " + password, nil
	}
	g.publish = func(attrs map[string]cty.Value, value string) error {
		hash, password, _ := strings.Cut(value, " ")
		attrs["id"] = cty.StringVal("none")
		attrs["result"] = cty.StringVal(password)
		attrs["bcrypt_hash"] = cty.StringVal(hash)
		return nil
	}
	return g
}
