package std

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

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
}

// remembered holds a hash in place of the inputs, which may be secrets.
type remembered struct {
	Inputs string `json:"inputs"`
	Value  string `json:"value"`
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
	if req.Preview || !cty.ObjectVal(inputs).IsWhollyKnown() {
		unknownResults(g.schema, attrs)
		// The build may fail before the inputs are known, and must lose nothing.
		return eval.Response{Value: cty.ObjectVal(attrs), Remember: req.Remembered}, nil
	}

	encoded, err := ctyjson.Marshal(cty.ObjectVal(inputs), cty.DynamicPseudoType)
	if err != nil {
		return eval.Response{}, fmt.Errorf("encode the arguments: %w", err)
	}
	sum := sha256.Sum256(encoded)
	hash := hex.EncodeToString(sum[:])

	kept, err := g.recall(req, hash)
	if err != nil {
		return eval.Response{}, fmt.Errorf("read the value of the last build: %w", err)
	}
	if kept.Inputs != hash {
		value, err := req.Memo.Once(req.Address+"#"+hash, func() (cty.Value, error) {
			value, err := g.generate(attrs)
			return cty.StringVal(value), err
		})
		if err != nil {
			return eval.Response{}, err
		}
		kept = remembered{Inputs: hash, Value: value.AsString()}
	}
	if err := g.publish(attrs, kept.Value); err != nil {
		return eval.Response{}, err
	}
	remember, err := json.Marshal(kept)
	return eval.Response{Value: cty.ObjectVal(attrs), Remember: remember}, err
}

// recall returns the value that an earlier build made from these inputs, or else the zero value.
func (g *generated) recall(req *eval.Request, hash string) (remembered, error) {
	var last remembered
	if len(req.Remembered) > 0 {
		if err := json.Unmarshal(req.Remembered, &last); err != nil {
			return remembered{}, err
		}
		if last.Inputs == hash || last.Inputs == anyInputs || slices.ContainsFunc(g.inputs, func(name string) bool { return slices.Contains(req.Unchanged, name) }) {
			return remembered{Inputs: hash, Value: last.Value}, nil
		}
	}
	for _, stored := range req.Pending {
		var pending remembered
		if err := json.Unmarshal(stored, &pending); err != nil || pending.Inputs == hash {
			return pending, err
		}
	}
	return remembered{}, nil
}

// anyInputs stands for the hash of a value that Terraform made. It fits whatever inputs the first build has.
const anyInputs = "terraform"

// Adopt returns the memory with which a workspace keeps the values that Terraform generated.
func Adopt(values []tfstate.Generated) eval.Memory {
	memory := eval.Memory{}
	for _, made := range values {
		kept := remembered{Inputs: anyInputs, Value: made.Result}
		switch made.Type {
		case "random_id":
			kept.Value = made.ID
		case "random_password":
			kept.Value = made.BcryptHash + " " + made.Result
		}
		memory[made.Address] = document.Must(json.Marshal(kept))
	}
	return memory
}
