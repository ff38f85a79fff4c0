package std

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// maxRandomLength keeps a slip of the pen from filling the workspace's state.
const maxRandomLength = 1 << 16

func randomUUID(version func() (uuid.UUID, error)) *generated {
	return &generated{
		schema: &eval.Schema{Attributes: attributes{
			"keepers": optional(cty.Map(cty.String)),
			"result":  result(cty.String),
			"id":      result(cty.String),
		}},
		inputs:   []string{"keepers"},
		generate: newUUID(version),
		publish: func(attrs map[string]cty.Value, value string) error {
			attrs["id"] = cty.StringVal(value)
			attrs["result"] = cty.StringVal(value)
			return nil
		},
	}
}

func newUUID(version func() (uuid.UUID, error)) func(values) (string, error) {
	return func(values) (string, error) {
		id, err := version()
		return id.String(), err
	}
}

func randomID() *generated {
	byteLength := func(attrs map[string]cty.Value) (int, error) {
		return whole(cty.GetAttrPath("byte_length"), attrs["byte_length"], 1, maxRandomLength)
	}
	return &generated{
		schema: &eval.Schema{Attributes: attributes{
			"keepers":     optional(cty.Map(cty.String)),
			"byte_length": required(cty.Number),
			"prefix":      optional(cty.String),
			"b64_url":     result(cty.String),
			"b64_std":     result(cty.String),
			"hex":         result(cty.String),
			"dec":         result(cty.String),
			"id":          result(cty.String),
		}},
		inputs: []string{"keepers", "byte_length", "prefix"},
		prepare: func(attrs map[string]cty.Value) (err error) {
			if isSet(attrs["byte_length"]) {
				_, err = byteLength(attrs)
			}
			return err
		},
		generate: func(attrs map[string]cty.Value) (string, error) {
			length, err := byteLength(attrs)
			if err != nil {
				return "", err
			}
			bytes := make([]byte, length)
			_, err = rand.Read(bytes)
			return base64.RawURLEncoding.EncodeToString(bytes), err
		},
		publish: publishID,
	}
}

func publishID(attrs map[string]cty.Value, id string) error {
	bytes, err := base64.RawURLEncoding.DecodeString(id)
	if err != nil {
		return fmt.Errorf("read the value of the last build: %w", err)
	}
	var prefix string
	if isSet(attrs["prefix"]) {
		prefix = attrs["prefix"].AsString()
	}
	attrs["id"] = cty.StringVal(id)
	attrs["b64_url"] = cty.StringVal(prefix + id)
	attrs["b64_std"] = cty.StringVal(prefix + base64.StdEncoding.EncodeToString(bytes))
	attrs["hex"] = cty.StringVal(prefix + hex.EncodeToString(bytes))
	attrs["dec"] = cty.StringVal(prefix + new(big.Int).SetBytes(bytes).String())
	return nil
}

func randomBytes() *generated {
	return &generated{
		schema: &eval.Schema{Attributes: attributes{
			"keepers": optional(cty.Map(cty.String)), "length": required(cty.Number),
			"base64": eval.Secret(result(cty.String)), "hex": eval.Secret(result(cty.String)),
		}},
		inputs: []string{"keepers", "length"},
		generate: func(attrs values) (string, error) {
			length, err := whole(cty.GetAttrPath("length"), attrs["length"], 1, maxRandomLength)
			bytes := make([]byte, length)
			_, _ = rand.Read(bytes) // It never fails.
			return base64.StdEncoding.EncodeToString(bytes), err
		},
		publish: func(attrs values, value string) error {
			bytes, err := base64.StdEncoding.DecodeString(value)
			attrs["base64"], attrs["hex"] = cty.StringVal(value), cty.StringVal(hex.EncodeToString(bytes))
			return err
		},
	}
}
