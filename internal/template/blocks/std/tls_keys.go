package std

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/crypto/ssh"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func publicKeyResults(more attributes) *eval.Schema {
	for name := range strings.FieldsSeq("id public_key_pem public_key_openssh public_key_fingerprint_md5 public_key_fingerprint_sha256") {
		more[name] = result(cty.String)
	}
	return &eval.Schema{Attributes: more}
}

// privateKey keeps two PEM blocks as its value, since OpenSSH's form of a key has a random part.
func privateKey() *generated {
	secret := func() *eval.Attribute { return eval.Secret(result(cty.String)) }
	schema := publicKeyResults(attributes{
		"algorithm": required(cty.String), "rsa_bits": defaulted(cty.NumberIntVal(2048)), "ecdsa_curve": defaulted(cty.StringVal("P224")),
		"private_key_pem": secret(), "private_key_pem_pkcs8": secret(), "private_key_openssh": secret(),
	})
	return &generated{schema: schema, inputs: argumentsOf(schema), generate: generateKey, publish: func(attrs values, value string) error {
		first, openSSH := pem.Decode([]byte(value))
		key, err := parseKey(value)
		if err != nil {
			return err
		}
		pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
		attrs["private_key_pem"], attrs["private_key_pem_pkcs8"] = cty.StringVal(pemOf(first.Type, first.Bytes)), cty.StringVal(pemOf("PRIVATE KEY", pkcs8))
		attrs["private_key_openssh"] = cty.StringVal(strings.TrimLeft(string(openSSH), " "))
		return errors.Join(err, publishPublicKey(attrs, key))
	}}
}

func generateKey(attrs values) (_ string, err error) {
	var key crypto.Signer
	var form string
	var encoded []byte
	switch eval.Text(attrs["algorithm"]) {
	case "RSA":
		bits, err := whole(cty.GetAttrPath("rsa_bits"), attrs["rsa_bits"], 1024, 8192)
		if err != nil {
			return "", err
		}
		made, err := rsa.GenerateKey(rand.Reader, bits)
		if err != nil {
			return "", err
		}
		key, form, encoded = made, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(made)
	case "ECDSA":
		curve := map[string]elliptic.Curve{"P224": elliptic.P224(), "P256": elliptic.P256(), "P384": elliptic.P384(), "P521": elliptic.P521()}[eval.Text(attrs["ecdsa_curve"])]
		if curve == nil {
			return "", cty.GetAttrPath("ecdsa_curve").NewErrorf("must be P224, P256, P384 or P521")
		}
		var made *ecdsa.PrivateKey
		if made, err = ecdsa.GenerateKey(curve, rand.Reader); err == nil {
			key, form = made, "EC PRIVATE KEY"
			encoded, err = x509.MarshalECPrivateKey(made)
		}
	case "ED25519":
		if _, key, err = ed25519.GenerateKey(rand.Reader); err == nil {
			form = "PRIVATE KEY"
			encoded, err = x509.MarshalPKCS8PrivateKey(key)
		}
	default:
		err = cty.GetAttrPath("algorithm").NewErrorf("must be RSA, ECDSA or ED25519")
	}
	if err != nil {
		return "", err
	}
	text := pemOf(form, encoded)
	// OpenSSH has no form for the curve P224.
	if openSSH, err := ssh.MarshalPrivateKey(key, ""); err == nil {
		text += pemOf(openSSH.Type, openSSH.Bytes)
	}
	return text, nil
}

func pemOf(form string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: form, Bytes: content}))
}

// parseKey reads the first PEM block of a text, in any of the usual forms. Its error quotes nothing.
func parseKey(text string) (crypto.Signer, error) {
	parsed, _ := ssh.ParseRawPrivateKey([]byte(text))
	if pointer, ok := parsed.(*ed25519.PrivateKey); ok {
		parsed = *pointer
	}
	if key, ok := parsed.(crypto.Signer); ok {
		return key, nil
	}
	return nil, errors.New("the text is not a private key in PEM without a password")
}

func algorithmOf(key crypto.Signer) cty.Value {
	switch key.(type) {
	case *rsa.PrivateKey:
		return cty.StringVal("RSA")
	case *ecdsa.PrivateKey:
		return cty.StringVal("ECDSA")
	}
	return cty.StringVal("ED25519")
}

func sha1Of(content []byte) cty.Value {
	sum := sha1.Sum(content)
	return cty.StringVal(hex.EncodeToString(sum[:]))
}

func publishPublicKey(attrs values, key crypto.Signer) error {
	encoded, err := x509.MarshalPKIXPublicKey(key.Public())
	attrs["id"], attrs["public_key_pem"] = sha1Of(encoded), cty.StringVal(pemOf("PUBLIC KEY", encoded))
	var line, md5, sha256 string
	if public, unsupported := ssh.NewPublicKey(key.Public()); unsupported == nil {
		line, md5, sha256 = string(ssh.MarshalAuthorizedKey(public)), ssh.FingerprintLegacyMD5(public), ssh.FingerprintSHA256(public)
	}
	attrs["public_key_openssh"], attrs["public_key_fingerprint_md5"], attrs["public_key_fingerprint_sha256"] = cty.StringVal(line), cty.StringVal(md5), cty.StringVal(sha256)
	return err
}

func publicKey() computed {
	return computed{
		schema: publicKeyResults(attributes{
			"private_key_pem": eval.Secret(optional(cty.String)), "private_key_openssh": eval.Secret(optional(cty.String)), "algorithm": result(cty.String),
		}),
		compute: func(_ *eval.Request, attrs values) error {
			key, err := parseKey(eval.Text(attrs["private_key_pem"]) + eval.Text(attrs["private_key_openssh"]))
			if err != nil {
				return err
			}
			attrs["algorithm"] = algorithmOf(key)
			return publishPublicKey(attrs, key)
		},
	}
}
