package std

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/coder-vcluster/provisionerd/internal/data/tfstate"
	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// generated is a resource that makes one random value, and keeps it from build
// to build until one of its inputs changes.
type generated struct {
	schema *eval.Schema
	// inputs names the arguments whose change replaces the value.
	inputs []string
	// prepare checks and completes the arguments, which may be unknown.
	prepare func(attrs map[string]cty.Value) error
	// generate makes a value from known inputs.
	generate func(attrs map[string]cty.Value) (string, error)
	// publish sets the results from the value.
	publish func(attrs map[string]cty.Value, value string) error
	// trigger, if set, returns a value that acts as one of replace_triggered_by does, or cty.NilVal.
	trigger func(attrs values) cty.Value
	// expired, if set, says that a value is due to be made anew.
	expired func(attrs values, value string, now time.Time) bool
}

// Replaceable implements [eval.Replaceable].
func (*generated) Replaceable() {}

// remembered holds a hash in place of the inputs, which may be secrets.
type remembered struct {
	Inputs string `json:"inputs"`
	Value  string `json:"value"`
	// Triggers is the hash of what replace_triggered_by names. Adding or removing that argument replaces nothing.
	Triggers string `json:"triggers,omitempty"`
}

func (g *generated) Schema() *eval.Schema { return g.schema }

func (g *generated) Evaluate(_ context.Context, req *eval.Request) (eval.Response, error) {
	attrs := req.Config.AsValueMap()
	if g.prepare != nil {
		if err := g.prepare(attrs); err != nil {
			return eval.Response{}, err
		}
	}
	inputs := map[string]cty.Value{}
	for _, name := range g.inputs {
		if !attrs[name].IsNull() {
			inputs[name] = attrs[name]
		}
	}
	triggers := values{"lifecycle": req.Triggers}
	if g.trigger != nil {
		triggers["own"] = g.trigger(attrs)
	}
	maps.DeleteFunc(triggers, func(_ string, value cty.Value) bool { return value == cty.NilVal })
	if req.Preview || !cty.ObjectVal(inputs).IsWhollyKnown() || !cty.ObjectVal(triggers).IsWhollyKnown() {
		unknownResults(g.schema, attrs)
		// The build may fail before the inputs are known, and must lose nothing.
		return eval.Response{Value: cty.ObjectVal(attrs), Remember: req.Remembered}, nil
	}
	wanted := remembered{Inputs: hashOf(inputs)}
	if len(triggers) > 0 {
		wanted.Triggers = hashOf(triggers)
	}
	found, err := g.recall(req, attrs, &wanted)
	if err != nil {
		return eval.Response{}, fmt.Errorf("read the value of the last build: %w", err)
	}
	if !found {
		value, err := req.Memo.Once(req.Address+"#"+wanted.Inputs+wanted.Triggers, func() (cty.Value, error) {
			value, err := g.generate(attrs)
			return cty.StringVal(value), err
		})
		if err != nil {
			return eval.Response{}, err
		}
		wanted.Value = value.AsString()
	}
	if err := g.publish(attrs, wanted.Value); err != nil {
		return eval.Response{}, err
	}
	remember, err := json.Marshal(wanted)
	return eval.Response{Value: cty.ObjectVal(attrs), Remember: remember}, err
}

func hashOf(known values) string {
	sum := sha256.Sum256(document.Must(ctyjson.Marshal(cty.ObjectVal(known), cty.DynamicPseudoType)))
	return hex.EncodeToString(sum[:])
}

// recall fills in the value that an earlier build made for the same inputs and triggers, if there is one.
func (g *generated) recall(req *eval.Request, attrs values, wanted *remembered) (found bool, _ error) {
	isDue := func(made remembered) bool {
		return made.Triggers != "" && wanted.Triggers != "" && made.Triggers != wanted.Triggers || g.expired != nil && g.expired(attrs, made.Value, req.Memo.Began())
	}
	if len(req.Remembered) > 0 {
		var last remembered
		if err := json.Unmarshal(req.Remembered, &last); err != nil {
			return false, err
		}
		fits := last.Inputs == wanted.Inputs || last.Inputs == anyInputs || slices.ContainsFunc(g.inputs, func(name string) bool { return slices.Contains(req.Unchanged, name) })
		if req.ReadOnly || fits && !isDue(last) {
			wanted.Value = last.Value
			return true, nil
		}
	}
	for _, stored := range req.Pending {
		var pending remembered
		if err := json.Unmarshal(stored, &pending); err != nil || pending.Inputs == wanted.Inputs && !isDue(pending) {
			wanted.Value = pending.Value
			return true, err
		}
	}
	return false, nil
}

// anyInputs stands for the hash of a value that Terraform made. It fits whatever inputs the first build has.
const anyInputs = "terraform"

// keptAttributes names, for each type, the attributes in Terraform's state that make up its value here.
var keptAttributes = map[string][]string{
	"random_bytes": {"base64"}, "random_id": {"id"}, "random_integer": {"result"}, "random_password": {"bcrypt_hash", "result"}, "random_pet": {"id"},
	"random_shuffle": {"result"}, "random_string": {"result"}, "random_uuid": {"result"}, "random_uuid4": {"result"}, "random_uuid7": {"result"},
	"time_offset": {"base_rfc3339"}, "time_rotating": {"rfc3339"}, "time_static": {"rfc3339"},
	"tls_private_key": {"private_key_pem", "private_key_openssh"}, "tls_cert_request": {"cert_request_pem"}, "tls_self_signed_cert": {"cert_pem"}, "tls_locally_signed_cert": {"cert_pem"},
}

// Adopt returns the memory with which a workspace keeps the values that Terraform generated.
func Adopt(all []tfstate.Generated) eval.Memory {
	memory := eval.Memory{}
	for _, made := range all {
		var parts []string
		for _, name := range keptAttributes[made.Type] {
			parts = append(parts, made.Attributes[name])
		}
		if len(parts) > 0 {
			memory[made.Address] = document.Must(json.Marshal(remembered{Inputs: anyInputs, Value: strings.Join(parts, " ")}))
		}
	}
	return memory
}
