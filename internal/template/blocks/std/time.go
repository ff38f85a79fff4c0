package std

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// clock makes a resource that keeps a time: the one in the argument base, or else the present. derive returns the time that its results tell.
func clock(base string, arguments attributes, derive func(attrs values, base time.Time) (time.Time, error)) *generated {
	schema := &eval.Schema{Attributes: attributes{"triggers": optional(cty.Map(cty.String)), "id": result(cty.String), "rfc3339": result(cty.String)}}
	for _, name := range []string{"year", "month", "day", "hour", "minute", "second", "unix"} {
		schema.Attributes[name] = result(cty.Number)
	}
	schema.Attributes[base] = &eval.Attribute{Type: cty.String, Optional: true, Computed: true}
	for name, attr := range arguments {
		schema.Attributes[name] = attr
	}
	return &generated{
		schema: schema, inputs: []string{"triggers", base},
		generate: func(attrs values) (string, error) {
			return cmp.Or(eval.Text(attrs[base]), time.Now().UTC().Format(time.RFC3339)), nil
		},
		publish: func(attrs values, value string) error {
			at, err := time.Parse(time.RFC3339, value)
			if err != nil {
				return cty.GetAttrPath(base).NewErrorf("must be a time such as 2030-01-31T12:00:00Z")
			}
			attrs["id"], attrs[base] = cty.StringVal(value), cty.StringVal(value)
			if at, err = derive(attrs, at); err != nil {
				return err
			}
			for name, number := range map[string]int{"year": at.Year(), "month": int(at.Month()), "day": at.Day(), "hour": at.Hour(), "minute": at.Minute(), "second": at.Second()} {
				attrs[name] = cty.NumberIntVal(int64(number))
			}
			attrs["unix"] = cty.NumberIntVal(at.Unix())
			return nil
		},
	}
}

func timeStatic() *generated {
	return clock("rfc3339", nil, func(_ values, base time.Time) (time.Time, error) { return base, nil })
}

// span is a set of arguments such as offset_days, from years down.
type span struct {
	prefix string
	units  []string
}

func (s span) arguments() attributes {
	all := attributes{}
	for _, unit := range s.units {
		all[s.prefix+unit] = optional(cty.Number)
	}
	return all
}

func (s span) after(attrs values, base time.Time) (time.Time, error) {
	if !slices.ContainsFunc(s.units, func(unit string) bool { return !attrs[s.prefix+unit].IsNull() }) {
		return base, errors.New("one of the arguments " + s.prefix + "* is required")
	}
	n := map[string]int{}
	for _, unit := range s.units {
		var err error
		if n[unit], err = integer(attrs, s.prefix+unit); err != nil {
			return base, err
		}
	}
	return base.AddDate(n["years"], n["months"], n["days"]).Add(time.Duration(n["hours"]*3600+n["minutes"]*60+n["seconds"]) * time.Second), nil
}

func timeOffset() *generated {
	offset := span{"offset_", []string{"years", "months", "days", "hours", "minutes", "seconds"}}
	return clock("base_rfc3339", offset.arguments(), func(attrs values, base time.Time) (time.Time, error) {
		at, err := offset.after(attrs, base)
		attrs["rfc3339"] = cty.StringVal(at.Format(time.RFC3339))
		return at, err
	})
}

func timeRotating() *generated {
	const fixed = "rotation_rfc3339"
	period := span{"rotation_", []string{"years", "months", "days", "hours", "minutes"}}
	due := func(attrs values, base time.Time) (time.Time, error) {
		if text := eval.Text(attrs[fixed]); text != "" {
			return time.Parse(time.RFC3339, text)
		}
		return period.after(attrs, base)
	}
	arguments := period.arguments()
	arguments[fixed] = &eval.Attribute{Type: cty.String, Optional: true, Computed: true}
	g := clock("rfc3339", arguments, func(attrs values, base time.Time) (time.Time, error) {
		at, err := due(attrs, base)
		attrs[fixed] = cty.StringVal(at.Format(time.RFC3339))
		return at, err
	})
	g.expired = func(attrs values, value string, now time.Time) bool {
		base, _ := time.Parse(time.RFC3339, value) // publish reports a damaged one.
		at, err := due(attrs, base)
		return err == nil && now.After(at)
	}
	return g
}
