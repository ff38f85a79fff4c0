package coderd

import (
	"slices"

	"github.com/coder/coder/v2/codersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
)

// inherit adds to the values of a push every value of the active version that it does not give, also one that was only a default.
func inherit(given []*sdkproto.VariableValue, active *version) []*sdkproto.VariableValue {
	if active == nil {
		return given
	}
	for _, stored := range active.variables {
		if !slices.ContainsFunc(given, func(v *sdkproto.VariableValue) bool { return v.Name == stored.Name }) {
			given = append(given, &sdkproto.VariableValue{Name: stored.Name, Value: stored.Value})
		}
	}
	return given
}

// forJobs leaves out the optional variables whose value and default are both empty.
func forJobs(stored []codersdk.TemplateVersionVariable) (values []*sdkproto.VariableValue) {
	for _, v := range stored {
		if v.Value != "" || v.DefaultValue != "" || v.Required {
			values = append(values, &sdkproto.VariableValue{Name: v.Name, Value: v.Value, Sensitive: v.Sensitive})
		}
	}
	return values
}

// redacted returns what the API shows, to an owner too. It does not tell whether a sensitive value is empty.
func redacted(stored []codersdk.TemplateVersionVariable) []codersdk.TemplateVersionVariable {
	shown := append([]codersdk.TemplateVersionVariable{}, stored...)
	for i := range shown {
		if shown[i].Sensitive {
			shown[i].Value, shown[i].DefaultValue = "*redacted*", "*redacted*"
		}
	}
	return shown
}
