package std

import (
	"math/rand/v2"
	"strconv"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func terraformData() *generated {
	return &generated{
		schema: &eval.Schema{Attributes: attributes{
			"input":  optional(cty.DynamicPseudoType),
			"output": result(cty.DynamicPseudoType),
			// Early, so that id can name the resource in a coder_metadata whatever
			// its input is.
			"triggers_replace": {Type: cty.DynamicPseudoType, Optional: true, Early: true},
			"id":               {Type: cty.String, Computed: true, Independent: true},
		}, Blocks: map[string]*eval.NestedBlock{"store": {Nesting: eval.NestingSingle, Schema: eval.Schema{Attributes: attributes{
			"input": optional(cty.DynamicPseudoType), "version": optional(cty.DynamicPseudoType), "sensitive": defaulted(cty.False), "replace": defaulted(cty.False),
			"output": result(cty.DynamicPseudoType), "sensitive_output": eval.Secret(result(cty.DynamicPseudoType)),
		}}}}, WriteOnly: map[string]string{"store.input": "store.version"}},
		inputs:  []string{"triggers_replace"},
		prepare: fillStore,
		trigger: func(attrs values) cty.Value {
			if store := attrs["store"]; isSet(store) && store.GetAttr("replace").RawEquals(cty.True) {
				return store.GetAttr("input")
			}
			return cty.NilVal
		},
		generate: newUUID(uuid.NewRandom),
		publish: func(attrs map[string]cty.Value, id string) error {
			attrs["id"] = cty.StringVal(id)
			attrs["output"] = attrs["input"]
			return nil
		},
	}
}

func nullResource() *generated {
	return &generated{
		schema: &eval.Schema{Attributes: attributes{
			"triggers": optional(cty.Map(cty.String)),
			"id":       result(cty.String),
		}},
		inputs: []string{"triggers"},
		generate: func(map[string]cty.Value) (string, error) {
			return strconv.FormatInt(rand.Int64(), 10), nil
		},
		publish: func(attrs map[string]cty.Value, id string) error {
			attrs["id"] = cty.StringVal(id)
			return nil
		},
	}
}

// fillStore copies the input of a store block to one of its outputs.
func fillStore(attrs values) error {
	if isSet(attrs["store"]) {
		store, output := attrs["store"].AsValueMap(), "output"
		if store["sensitive"].RawEquals(cty.True) {
			output = "sensitive_output"
		}
		store[output] = store["input"]
		attrs["store"] = cty.ObjectVal(store)
	}
	return nil
}

func nullSource() computed {
	return computed{
		schema: &eval.Schema{Attributes: attributes{
			"inputs": optional(cty.Map(cty.String)), "has_computed_default": defaulted(cty.StringVal("default")),
			"outputs": result(cty.Map(cty.String)), "random": result(cty.String), "id": result(cty.String),
		}},
		compute: func(req *eval.Request, attrs values) (err error) {
			attrs["id"], attrs["outputs"] = cty.StringVal("static"), attrs["inputs"]
			attrs["random"], err = req.Memo.Once(req.Address, func() (cty.Value, error) { return cty.StringVal(strconv.FormatInt(rand.Int64(), 10)), nil })
			return err
		},
	}
}
