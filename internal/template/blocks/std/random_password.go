package std

import (
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/crypto/bcrypt"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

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
