package std

import (
	"math/rand/v2"
	"strconv"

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
		}},
		inputs:   []string{"triggers_replace"},
		generate: newUUID,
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
