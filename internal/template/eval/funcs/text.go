package funcs

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-cty-funcs/uuid"
	ctyyaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

func texts() table {
	test := func(names string, holds func(a, b string) bool) function.Function {
		return ofStrings(names, cty.Bool, func(args []string) (cty.Value, error) {
			return cty.BoolVal(holds(args[0], args[1])), nil
		})
	}
	return table{
		"startswith": define(params{{Name: "str", Type: cty.String, AllowUnknown: true}, {Name: "prefix", Type: cty.String}},
			cty.Bool, startsWith),
		"endswith":    test("str suffix", strings.HasSuffix),
		"strcontains": test("str substr", strings.Contains),
		"replace":     ofStrings("str substr replace", cty.String, replace),
		"timecmp":     ofStrings("timestamp_a timestamp_b", cty.Number, compareTimes),
	}
}

// startsWith can answer for an unknown string whose beginning is known.
func startsWith(args []cty.Value) (cty.Value, error) {
	prefix := args[1].AsString()
	if args[0].IsKnown() {
		return cty.BoolVal(strings.HasPrefix(args[0].AsString(), prefix)), nil
	}
	if known := args[0].Range().StringPrefix(); len(known) >= len(prefix) {
		return cty.BoolVal(strings.HasPrefix(known, prefix)), nil
	}
	return cty.UnknownVal(cty.Bool), nil
}

// slashed returns the regular expression in a search string such as "/a+/".
func slashed(search string) (string, bool) {
	if len(search) < 2 || search[0] != '/' || search[len(search)-1] != '/' {
		return "", false
	}
	return search[1 : len(search)-1], true
}

func replace(args []string) (cty.Value, error) {
	pattern, ok := slashed(args[1])
	if !ok {
		return cty.StringVal(strings.ReplaceAll(args[0], args[1], args[2])), nil
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return cty.NilVal, function.NewArgError(1, err)
	}
	return cty.StringVal(re.ReplaceAllString(args[0], args[2])), nil
}

func compareTimes(args []string) (cty.Value, error) {
	var times [2]time.Time
	for i, text := range args {
		var err error
		if times[i], err = time.Parse(time.RFC3339, text); err != nil {
			return cty.NilVal, function.NewArgErrorf(i, "%q is not an RFC 3339 timestamp", text)
		}
	}
	return cty.NumberIntVal(int64(times[0].Compare(times[1]))), nil
}

// digests lists the hash functions. Each has a twin for files.
func digests() map[string]func([]byte) string {
	digest := func(algorithm func() hash.Hash, encode func([]byte) string) func([]byte) string {
		return func(content []byte) string {
			h := algorithm()
			h.Write(content)
			return encode(h.Sum(nil))
		}
	}
	return map[string]func([]byte) string{
		"md5":          digest(md5.New, hex.EncodeToString),
		"sha1":         digest(sha1.New, hex.EncodeToString),
		"sha256":       digest(sha256.New, hex.EncodeToString),
		"sha512":       digest(sha512.New, hex.EncodeToString),
		"base64sha256": digest(sha256.New, base64.StdEncoding.EncodeToString),
		"base64sha512": digest(sha512.New, base64.StdEncoding.EncodeToString),
	}
}

func encodings() table {
	t := table{
		"base64encode":     ofString("str", func(s string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(s)), nil }),
		"base64decode":     ofString("str", decodeBase64),
		"base64gzip":       ofString("str", gzipBase64),
		"textencodebase64": ofStrings("string encoding", cty.String, encodeText),
		"textdecodebase64": ofStrings("source encoding", cty.String, decodeText),
		"urlencode":        ofString("str", func(s string) (string, error) { return url.QueryEscape(s), nil }),
		"uuidv5":           uuid.V5Func,
		"yamldecode":       ctyyaml.YAMLDecodeFunc,
		"yamlencode":       ctyyaml.YAMLEncodeFunc,
	}
	for name, digest := range digests() {
		t[name] = ofString("str", func(s string) (string, error) { return digest([]byte(s)), nil })
	}
	return t
}

func decodeBase64(text string) (string, error) {
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err == nil && !utf8.Valid(decoded) {
		err = errors.New("the decoded bytes are not valid UTF-8")
	}
	return string(decoded), err
}

func gzipBase64(text string) (string, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	// The flush adds an empty block, which Terraform's output has too.
	err = errors.Join(err, w.Flush(), w.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func charset(name string) (encoding.Encoding, error) {
	found, err := ianaindex.IANA.Encoding(name)
	if err != nil || found == nil {
		return nil, function.NewArgErrorf(1, "%q is not a supported IANA encoding", name)
	}
	return found, nil
}

func encodeText(args []string) (cty.Value, error) {
	target, err := charset(args[1])
	if err != nil {
		return cty.NilVal, err
	}
	encoded, err := target.NewEncoder().Bytes([]byte(args[0]))
	if err != nil {
		return cty.NilVal, function.NewArgErrorf(0, "it has characters that %s lacks", args[1])
	}
	return cty.StringVal(base64.StdEncoding.EncodeToString(encoded)), nil
}

func decodeText(args []string) (cty.Value, error) {
	source, err := charset(args[1])
	if err != nil {
		return cty.NilVal, err
	}
	encoded, err := base64.StdEncoding.DecodeString(args[0])
	if err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	decoded, err := source.NewDecoder().Bytes(encoded)
	if err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
		return cty.NilVal, function.NewArgErrorf(0, "it is not valid %s", args[1])
	}
	return cty.StringVal(string(decoded)), nil
}
