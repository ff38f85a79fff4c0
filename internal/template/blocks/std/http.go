package std

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

type httpSource struct{ schema *eval.Schema }

func httpSchema() *eval.Schema {
	return &eval.Schema{
		Attributes: attributes{
			"url":                  required(cty.String),
			"method":               optional(cty.String),
			"request_headers":      optional(cty.Map(cty.String)),
			"request_body":         optional(cty.String),
			"request_timeout_ms":   optional(cty.Number),
			"ca_cert_pem":          optional(cty.String),
			"client_cert_pem":      optional(cty.String),
			"client_key_pem":       optional(cty.String),
			"insecure":             optional(cty.Bool),
			"id":                   result(cty.String),
			"status_code":          result(cty.Number),
			"response_headers":     result(cty.Map(cty.String)),
			"response_body":        result(cty.String),
			"response_body_base64": result(cty.String),
			"body":                 result(cty.String),
		},
		Blocks: map[string]*eval.NestedBlock{
			"retry": {Nesting: eval.NestingSingle, Schema: eval.Schema{Attributes: attributes{
				"attempts":     optional(cty.Number),
				"min_delay_ms": optional(cty.Number),
				"max_delay_ms": optional(cty.Number),
			}}},
		},
	}
}

func (h httpSource) Schema() *eval.Schema { return h.schema }

func (h httpSource) Evaluate(ctx context.Context, req *eval.Request) (eval.Response, error) {
	attrs := req.Config.AsValueMap()
	if !req.Config.IsWhollyKnown() {
		unknownResults(h.schema, attrs)
		return eval.Response{Value: cty.ObjectVal(attrs)}, nil
	}
	encoded, err := ctyjson.Marshal(req.Config, req.Config.Type())
	if err != nil {
		return eval.Response{}, fmt.Errorf("encode the arguments: %w", err)
	}
	results, err := req.Memo.Once(fmt.Sprintf("%s#%x", req.Address, sha256.Sum256(encoded)), func() (cty.Value, error) {
		request, err := newFetch(attrs)
		if err != nil {
			return cty.NilVal, err
		}
		answer, err := request.do(ctx)
		if err != nil {
			return cty.NilVal, cty.GetAttrPath("url").NewError(err)
		}
		return answer.results(), nil
	})
	if err != nil {
		return eval.Response{}, err
	}
	maps.Copy(attrs, results.AsValueMap())
	attrs["id"] = attrs["url"]
	return eval.Response{Value: cty.ObjectVal(attrs)}, nil
}

func (a *answer) results() cty.Value {
	headers := cty.MapValEmpty(cty.String)
	if len(a.header) > 0 {
		values := map[string]cty.Value{}
		for name, lines := range a.header {
			values[name] = validText(strings.Join(lines, ", "))
		}
		headers = cty.MapVal(values)
	}
	body := validText(string(a.body))
	return cty.ObjectVal(map[string]cty.Value{
		"status_code":          cty.NumberIntVal(int64(a.status)),
		"response_headers":     headers,
		"response_body":        body,
		"body":                 body,
		"response_body_base64": cty.StringVal(base64.StdEncoding.EncodeToString(a.body)),
	})
}

// validText replaces invalid UTF-8, which Coder's protocol cannot carry.
func validText(s string) cty.Value {
	return cty.StringVal(strings.ToValidUTF8(s, string(utf8.RuneError)))
}
