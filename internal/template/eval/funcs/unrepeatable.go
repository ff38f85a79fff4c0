package funcs

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hashicorp/go-cty-funcs/crypto"
	"github.com/hashicorp/go-cty-funcs/uuid"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// unrepeatable lists the functions whose results a job has to remember, so that
// all its evaluations agree.
func (l *library) unrepeatable() table {
	now := func([]cty.Value) (cty.Value, error) {
		return l.Once("timestamp()", func() (cty.Value, error) {
			return cty.StringVal(time.Now().UTC().Format(time.RFC3339)), nil
		})
	}
	bcrypt := l.afterPlan(l.bcrypt)
	return table{
		"plantimestamp": define(nil, cty.String, now),
		"timestamp":     define(nil, cty.String, l.afterPlan(now)),
		"uuid":          define(nil, cty.String, l.afterPlan(l.uuid)),
		"bcrypt": function.New(&function.Spec{
			Params:   crypto.BcryptFunc.Params(),
			VarParam: crypto.BcryptFunc.VarParam(),
			Type:     function.StaticReturnType(cty.String),
			Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return bcrypt(args) },
		}),
	}
}

func (l *library) afterPlan(impl func([]cty.Value) (cty.Value, error)) func([]cty.Value) (cty.Value, error) {
	if !l.Preview {
		return impl
	}
	return func([]cty.Value) (cty.Value, error) { return cty.UnknownVal(cty.String), nil }
}

// uuid counts calls by their place, because a later evaluation may make calls
// elsewhere that an unknown value kept from an earlier one.
func (l *library) uuid([]cty.Value) (cty.Value, error) {
	place := fmt.Sprintf("uuid() %s %s", l.Caller(), l.Meter.At)
	l.uuids[place]++
	return l.Once(fmt.Sprint(place, " ", l.uuids[place]), func() (cty.Value, error) { return uuid.V4Func.Call(nil) })
}

func (l *library) bcrypt(args []cty.Value) (cty.Value, error) {
	key := fmt.Sprintf("bcrypt() %s %x", l.Caller(), sha256.Sum256(fmt.Appendf(nil, "%#v", args)))
	return l.Once(key, func() (cty.Value, error) { return crypto.BcryptFunc.Call(args) })
}
