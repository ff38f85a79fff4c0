// Package std provides the block types of Terraform's utility providers, which only compute a
// value: terraform_data, and those of cloudinit, envbuilder, http, local, null, random, time and tls.
package std

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// Types returns the standard block types.
func Types() eval.Types {
	types := eval.Types{}
	for mode, ofMode := range map[eval.Mode]map[string]eval.BlockType{
		eval.Managed: {
			"terraform_data": terraformData(), "null_resource": nullResource(),
			"random_bytes": randomBytes(), "random_id": randomID(), "random_integer": randomInteger(), "random_password": randomPassword(),
			"random_pet": randomPet(), "random_shuffle": randomShuffle(), "random_string": randomString(),
			"random_uuid": randomUUID(uuid.NewRandom), "random_uuid4": randomUUID(uuid.NewRandom), "random_uuid7": randomUUID(uuid.NewV7),
			"time_offset": timeOffset(), "time_rotating": timeRotating(), "time_static": timeStatic(),
			"tls_private_key": privateKey(), "tls_cert_request": certificateRequest(),
			"tls_self_signed_cert": selfSignedCertificate(), "tls_locally_signed_cert": locallySignedCertificate(),
			"cloudinit_config": cloudInit(), "envbuilder_cached_image": cachedImage(),
		},
		eval.Data: {
			"http": httpSource{httpSchema()}, "local_file": localFile(false), "local_sensitive_file": localFile(true),
			"null_data_source": nullSource(), "tls_public_key": publicKey(), "cloudinit_config": cloudInit(),
		},
		eval.Ephemeral: {"random_bytes": randomBytes(), "random_password": randomPassword(), "tls_private_key": privateKey(), "tls_public_key": publicKey()},
	} {
		for name, kind := range ofMode {
			types[eval.TypeName{Mode: mode, Name: name}] = kind
		}
	}
	return types
}

// computed is a block whose results follow from its arguments.
type computed struct {
	schema *eval.Schema
	// compute sets the results from known arguments.
	compute func(req *eval.Request, attrs values) error
	// warning, if set, is given whenever an instance is computed.
	warning string
}

func (c computed) Schema() *eval.Schema { return c.schema }

func (c computed) Evaluate(_ context.Context, req *eval.Request) (response eval.Response, err error) {
	attrs := req.Config.AsValueMap()
	if req.Config.IsWhollyKnown() {
		err = c.compute(req, attrs)
	} else {
		unknownResults(c.schema, attrs)
	}
	if response.Value = cty.ObjectVal(attrs); c.warning != "" {
		response.Warnings = []string{c.warning}
	}
	return response, err
}

// values holds the attributes of one instance.
type values = map[string]cty.Value

type attributes = map[string]*eval.Attribute

func required(ty cty.Type) *eval.Attribute { return &eval.Attribute{Type: ty, Required: true} }
func optional(ty cty.Type) *eval.Attribute { return &eval.Attribute{Type: ty, Optional: true} }
func result(ty cty.Type) *eval.Attribute   { return &eval.Attribute{Type: ty, Computed: true} }

func defaulted(value cty.Value) *eval.Attribute {
	return &eval.Attribute{Type: value.Type(), Optional: true, Default: value}
}

// unknownResults makes unknown the attributes that only the block type can set.
func unknownResults(schema *eval.Schema, attrs map[string]cty.Value) {
	for name, attr := range schema.Attributes {
		if !attr.Required && !attr.Optional {
			attrs[name] = cty.UnknownVal(attr.Type)
		}
	}
}

// whole reads a known, non-null argument that must be a whole number in a range.
func whole(path cty.Path, value cty.Value, low, high int) (int, error) {
	n, accuracy := value.AsBigFloat().Int64()
	if accuracy != 0 || n < int64(low) || n > int64(high) {
		return 0, path.NewErrorf("must be a whole number from %d to %d", low, high)
	}
	return int(n), nil
}

func isSet(value cty.Value) bool { return value.IsKnown() && !value.IsNull() }

// integer reads an argument that is a whole number, and 0 if it is not set.
func integer(attrs values, name string) (int, error) {
	if !isSet(attrs[name]) {
		return 0, nil
	}
	return whole(cty.GetAttrPath(name), attrs[name], math.MinInt, math.MaxInt)
}

// texts reads a list of strings, which may be null.
func texts(list cty.Value) (all []string) {
	if isSet(list) {
		for _, element := range list.AsValueSlice() {
			all = append(all, eval.Text(element))
		}
	}
	return all
}

func listOf(texts []string) cty.Value {
	list, _ := gocty.ToCtyValue(append([]string{}, texts...), cty.List(cty.String)) // Strings always convert.
	return list
}

// argumentsOf names all arguments and nested blocks of a schema, apart from some.
func argumentsOf(schema *eval.Schema, except ...string) []string {
	names := slices.Collect(maps.Keys(schema.Blocks))
	for name, attr := range schema.Attributes {
		if (attr.Optional || attr.Required) && !slices.Contains(except, name) {
			names = append(names, name)
		}
	}
	return names
}
