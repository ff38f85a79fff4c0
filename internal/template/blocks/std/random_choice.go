package std

import (
	"encoding/json"
	"hash/crc64"
	"math"
	"math/rand"
	"strconv"
	"strings"

	petname "github.com/dustinkirkland/golang-petname"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// seeded returns the generator that the provider uses, so that a seed gives the same result as under Terraform.
func seeded(seed cty.Value) *rand.Rand {
	if text := eval.Text(seed); text != "" {
		return rand.New(rand.NewSource(int64(crc64.Checksum([]byte(text), crc64.MakeTable(crc64.ISO)))))
	}
	return rand.New(rand.NewSource(rand.Int63()))
}

func randomInteger() *generated {
	schema := &eval.Schema{Attributes: attributes{
		"keepers": optional(cty.Map(cty.String)), "min": required(cty.Number), "max": required(cty.Number), "seed": optional(cty.String),
		"result": result(cty.Number), "id": result(cty.String),
	}}
	return &generated{
		schema: schema, inputs: argumentsOf(schema),
		generate: func(attrs values) (string, error) {
			low, err := whole(cty.GetAttrPath("min"), attrs["min"], math.MinInt/2+1, math.MaxInt/2)
			if err != nil {
				return "", err
			}
			high, err := whole(cty.GetAttrPath("max"), attrs["max"], low, math.MaxInt/2)
			if err != nil {
				return "", err
			}
			return strconv.Itoa(low + seeded(attrs["seed"]).Intn(high+1-low)), nil
		},
		publish: func(attrs values, value string) (err error) {
			attrs["id"] = cty.StringVal(value)
			attrs["result"], err = cty.ParseNumberVal(value)
			return err
		},
	}
}

func randomShuffle() *generated {
	schema := &eval.Schema{Attributes: attributes{
		"keepers": optional(cty.Map(cty.String)), "input": required(cty.List(cty.String)), "result_count": optional(cty.Number), "seed": optional(cty.String),
		"result": result(cty.List(cty.String)), "id": result(cty.String),
	}}
	return &generated{
		schema: schema, inputs: argumentsOf(schema),
		generate: func(attrs values) (_ string, err error) {
			input, random := texts(attrs["input"]), seeded(attrs["seed"])
			count, chosen := len(input), []string{}
			if isSet(attrs["result_count"]) {
				if count, err = whole(cty.GetAttrPath("result_count"), attrs["result_count"], 0, maxRandomLength); err != nil {
					return "", err
				}
			}
			// No item is repeated before all have had their turn.
			for len(chosen) < count && len(input) > 0 {
				for _, i := range random.Perm(len(input))[:min(len(input), count-len(chosen))] {
					chosen = append(chosen, input[i])
				}
			}
			encoded, err := json.Marshal(chosen)
			return string(encoded), err
		},
		publish: func(attrs values, value string) error {
			var chosen []string
			err := json.Unmarshal([]byte(value), &chosen)
			attrs["id"], attrs["result"] = cty.StringVal("-"), listOf(chosen)
			return err
		},
	}
}

func randomPet() *generated {
	const mostWords = 100
	schema := &eval.Schema{Attributes: attributes{
		"keepers": optional(cty.Map(cty.String)), "length": defaulted(cty.NumberIntVal(2)), "prefix": optional(cty.String),
		"separator": defaulted(cty.StringVal("-")), "id": result(cty.String),
	}}
	return &generated{
		schema: schema, inputs: argumentsOf(schema),
		generate: func(attrs values) (string, error) {
			words, err := whole(cty.GetAttrPath("length"), attrs["length"], 1, mostWords)
			if err != nil {
				return "", err
			}
			separator := attrs["separator"].AsString()
			name := strings.ToLower(petname.Generate(words, separator))
			if prefix := eval.Text(attrs["prefix"]); prefix != "" {
				name = prefix + separator + name
			}
			return name, nil
		},
		publish: func(attrs values, value string) error {
			attrs["id"] = cty.StringVal(value)
			return nil
		},
	}
}
