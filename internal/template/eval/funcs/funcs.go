// Package funcs is Terraform's function library. File functions see the
// template alone, and every function keeps to the evaluation's budget.
package funcs

import (
	"io/fs"
	"maps"
	"strings"

	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// Env is what the functions of one evaluation share.
type Env struct {
	Files fs.FS
	Meter *budget.Meter
	// Sensitive is the mark that the function of that name sets.
	Sensitive any
	// Ephemeral is the mark on the values that ephemeralasnull drops.
	Ephemeral any
	// Preview leaves unknown what Terraform leaves unknown in a plan.
	Preview bool
	// Once returns the value that compute first gave for the key in this job.
	Once func(key string, compute func() (cty.Value, error)) (cty.Value, error)
	// Caller returns the address of what is being evaluated.
	Caller func() string
}

type table = map[string]function.Function

type library struct {
	Env
	all       table
	uuids     map[string]int
	templates map[templateSource]*template
	rendering int
}

// Table returns all functions by name. Like the meter, it serves one evaluation.
func Table(env Env) map[string]function.Function {
	l := &library{Env: env, uuids: map[string]int{}, templates: map[templateSource]*template{}}
	plain := standard()
	for _, more := range []table{collections(), networks(), texts(), encodings(), l.marks(), l.files(), l.unrepeatable()} {
		maps.Copy(plain, more)
	}
	l.guard(plain)
	l.all = make(table, 2*len(plain))
	for name, f := range plain {
		l.all[name], l.all["core::"+name] = f, f
	}
	maps.Copy(l.all, l.ofProviders(plain))
	return l.all
}

// standard lists the functions that libraries have with Terraform's semantics.
func standard() table {
	return table{
		"abs":             stdlib.AbsoluteFunc,
		"ceil":            stdlib.CeilFunc,
		"chomp":           stdlib.ChompFunc,
		"chunklist":       stdlib.ChunklistFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          stdlib.ConcatFunc,
		"csvdecode":       stdlib.CSVDecodeFunc,
		"element":         stdlib.ElementFunc,
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          stdlib.FormatFunc,
		"formatdate":      stdlib.FormatDateFunc,
		"formatlist":      stdlib.FormatListFunc,
		"indent":          stdlib.IndentFunc,
		"join":            stdlib.JoinFunc,
		"jsondecode":      stdlib.JSONDecodeFunc,
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"log":             stdlib.LogFunc,
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"parseint":        stdlib.ParseIntFunc,
		"pow":             stdlib.PowFunc,
		"range":           stdlib.RangeFunc,
		"regex":           stdlib.RegexFunc,
		"regexall":        stdlib.RegexAllFunc,
		"reverse":         stdlib.ReverseListFunc,
		"rsadecrypt":      crypto.RsaDecryptFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      stdlib.SetProductFunc,
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"signum":          stdlib.SignumFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           stdlib.SplitFunc,
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"timeadd":         stdlib.TimeAddFunc,
		"title":           stdlib.TitleFunc,
		"tobool":          conversion(cty.Bool),
		"tolist":          conversion(cty.List(cty.DynamicPseudoType)),
		"tomap":           conversion(cty.Map(cty.DynamicPseudoType)),
		"tonumber":        conversion(cty.Number),
		"toset":           conversion(cty.Set(cty.DynamicPseudoType)),
		"tostring":        conversion(cty.String),
		"trim":            stdlib.TrimFunc,
		"trimprefix":      stdlib.TrimPrefixFunc,
		"trimspace":       stdlib.TrimSpaceFunc,
		"trimsuffix":      stdlib.TrimSuffixFunc,
		"upper":           stdlib.UpperFunc,
		"values":          stdlib.ValuesFunc,
		"zipmap":          stdlib.ZipmapFunc,
	}
}

type params = []function.Parameter

// open returns a parameter that lets every value through to the function.
func open(name string, ty cty.Type) function.Parameter {
	return function.Parameter{Name: name, Type: ty, AllowNull: true, AllowUnknown: true, AllowDynamicType: true, AllowMarked: true}
}

// define makes a function that never returns null, unless its result is dynamic.
func define(ps params, result cty.Type, impl func(args []cty.Value) (cty.Value, error)) function.Function {
	spec := &function.Spec{
		Params: ps,
		Type:   function.StaticReturnType(result),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	}
	if result != cty.DynamicPseudoType {
		spec.RefineResult = (*cty.RefinementBuilder).NotNull
	}
	return function.New(spec)
}

// ofStrings makes a function of string parameters, named with spaces between.
func ofStrings(names string, result cty.Type, impl func(args []string) (cty.Value, error)) function.Function {
	var ps params
	for name := range strings.FieldsSeq(names) {
		ps = append(ps, function.Parameter{Name: name, Type: cty.String})
	}
	return define(ps, result, func(args []cty.Value) (cty.Value, error) {
		texts := make([]string, len(args))
		for i, arg := range args {
			texts[i] = arg.AsString()
		}
		return impl(texts)
	})
}

// ofString makes a function from a string to a string.
func ofString(name string, impl func(string) (string, error)) function.Function {
	return ofStrings(name, cty.String, func(args []string) (cty.Value, error) {
		result, err := impl(args[0])
		return cty.StringVal(result), err
	})
}
