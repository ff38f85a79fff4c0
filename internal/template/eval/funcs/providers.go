package funcs

import (
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// ofProviders lists the functions of the providers whose blocks work here. core has Terraform's own, with their guards.
func (l *library) ofProviders(core table) table {
	decode := func(text string) (cty.Value, error) { return core["yamldecode"].Call([]cty.Value{cty.StringVal(text)}) }
	// encoder is for an encoding that is about as large as YAML.
	encoder := func(encode func(cty.Value) (string, error)) function.Function {
		return l.guarded(define(params{{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true}}, cty.String, func(args []cty.Value) (cty.Value, error) {
			if !args[0].IsWhollyKnown() {
				return cty.UnknownVal(cty.String), nil
			}
			text, err := encode(args[0])
			return cty.StringVal(text), err
		}), l.checkYAMLEncode)
	}
	return table{
		"provider::kubernetes::manifest_encode": core["yamlencode"],
		"provider::kubernetes::manifest_decode": ofStrings("manifest", cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
			manifests, err := decodeManifests(args[0], decode)
			if err == nil && len(manifests) != 1 {
				err = errors.New("the text must hold one manifest; use manifest_decode_multi for several")
			}
			if err != nil {
				return cty.NilVal, err
			}
			return manifests[0], nil
		}),
		"provider::kubernetes::manifest_decode_multi": ofStrings("manifest", cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
			manifests, err := decodeManifests(args[0], decode)
			return cty.TupleVal(manifests), err
		}),
		"provider::local::direxists": ofStrings("path", cty.Bool, l.dirExists),
		"provider::terraform::encode_expr": encoder(func(value cty.Value) (string, error) {
			return strings.TrimSpace(string(hclwrite.Format(hclwrite.TokensForValue(value).Bytes()))), nil
		}),
		"provider::terraform::encode_tfvars": encoder(encodeVariables),
		"provider::terraform::decode_tfvars": ofStrings("src", cty.DynamicPseudoType, l.decodeVariables),
		"provider::time::duration_parse":     ofStrings("duration", cty.DynamicPseudoType, parseDuration),
		"provider::time::rfc3339_parse": ofStrings("timestamp", cty.DynamicPseudoType, func(args []string) (cty.Value, error) {
			at, err := time.Parse(time.RFC3339, args[0])
			return calendar(at, "unix", cty.NumberIntVal(at.Unix())), err
		}),
		"provider::time::unix_timestamp_parse": l.guarded(define(params{{Name: "unix_timestamp", Type: cty.Number}}, cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
			var seconds int64
			err := gocty.FromCtyValue(args[0], &seconds)
			at := time.Unix(seconds, 0).UTC()
			return calendar(at, "rfc3339", cty.StringVal(at.Format(time.RFC3339))), err
		}), nil),
	}
}

var (
	documentStart = regexp.MustCompile(`(?m)^---[ \t]*(#.*)?$`)
	onlyComments  = regexp.MustCompile(`^(\s|#[^\n]*)*$`)
)

func decodeManifests(text string, decode func(string) (cty.Value, error)) (manifests []cty.Value, _ error) {
	for _, document := range documentStart.Split(text, -1) {
		if onlyComments.MatchString(document) {
			continue
		}
		manifest, err := decode(document)
		if err != nil {
			return nil, err
		}
		if ty := manifest.Type(); !ty.IsObjectType() || !ty.HasAttribute("apiVersion") || !ty.HasAttribute("kind") {
			return nil, errors.New("a manifest needs an apiVersion and a kind")
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

func (l *library) dirExists(args []string) (cty.Value, error) {
	inside, err := confine(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	info, err := fs.Stat(l.Files, inside)
	if errors.Is(err, fs.ErrNotExist) {
		return cty.False, nil
	}
	if err == nil && !info.IsDir() {
		err = errors.New("that is a file, and not a folder")
	}
	return cty.True, err
}

func encodeVariables(value cty.Value) (string, error) {
	if ty := value.Type(); value.IsNull() || !ty.IsObjectType() && !ty.IsMapType() {
		return "", errors.New("an object is required")
	}
	file := hclwrite.NewEmptyFile()
	for name, element := range value.Elements() {
		if !hclsyntax.ValidIdentifier(name.AsString()) {
			return "", errors.New("each key must be a valid name for a variable")
		}
		file.Body().SetAttributeValue(name.AsString(), element)
	}
	return string(file.Bytes()), nil
}

func (l *library) decodeVariables(args []string) (cty.Value, error) {
	file, diags := syntax.ParseFile(ram.From(l.Meter.Context()), "the text", []byte(args[0]))
	if diags.HasErrors() {
		return cty.NilVal, errors.New(describe(diags))
	}
	attrs, diags := file.Body.JustAttributes()
	values := map[string]cty.Value{}
	for name, attr := range attrs {
		value, more := syntax.Constant(attr.Expr, l.Meter)
		values[name], diags = value, append(diags, more...)
	}
	if diags.HasErrors() {
		return cty.NilVal, errors.New(describe(diags))
	}
	return cty.ObjectVal(values), nil
}

func parseDuration(args []string) (cty.Value, error) {
	d, err := time.ParseDuration(args[0])
	return cty.ObjectVal(map[string]cty.Value{
		"hours": cty.NumberFloatVal(d.Hours()), "minutes": cty.NumberFloatVal(d.Minutes()), "seconds": cty.NumberFloatVal(d.Seconds()),
		"milliseconds": cty.NumberIntVal(d.Milliseconds()), "microseconds": cty.NumberIntVal(d.Microseconds()), "nanoseconds": cty.NumberIntVal(d.Nanoseconds()),
	}), err
}

// calendar returns the parts of a time, and one more attribute.
func calendar(at time.Time, name string, value cty.Value) cty.Value {
	parts := map[string]cty.Value{name: value, "month_name": cty.StringVal(at.Month().String()), "weekday_name": cty.StringVal(at.Weekday().String())}
	year, week := at.ISOWeek()
	for part, number := range map[string]int{
		"year": at.Year(), "month": int(at.Month()), "day": at.Day(), "hour": at.Hour(), "minute": at.Minute(), "second": at.Second(),
		"weekday": int(at.Weekday()), "year_day": at.YearDay(), "iso_year": year, "iso_week": week,
	} {
		parts[part] = cty.NumberIntVal(int64(number))
	}
	return cty.ObjectVal(parts)
}
