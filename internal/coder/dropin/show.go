package dropin

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/coder/dropin/quick"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// values is an object in the JSON that `show` prints.
type values map[string]any

func rootModule(resources []shownResource) values {
	return values{"root_module": values{"resources": resources}}
}

// stateJSON is the output of `show -json`.
func (v *view) stateJSON() ([]byte, error) {
	return json.Marshal(values{"format_version": "1.0", "values": rootModule(v.resources)})
}

// write leaves the output of `show -json` and of `graph` for those commands.
func (v *view) write() error {
	shown, err := v.stateJSON()
	return errors.Join(err, writePrivate(quick.ShownStateFile, shown), writePrivate(quick.GraphFile, v.dot()))
}

// planJSON is the output of `show -json PLAN`: the engine's own plan, which
// Coder's parameter form reads, and what Coder's provisioner looks for.
func (v *view) planJSON(planned *proto.PlanComplete) ([]byte, error) {
	plan := values{"format_version": "1.2"}
	if text := planned.GetPlan(); len(text) > 0 {
		if err := json.Unmarshal(text, &plan); err != nil {
			return nil, err
		}
	}
	// The quota counts each coder_metadata once, on however many resources it is shown.
	plan["planned_values"] = rootModule(append(slices.Clone(v.resources), shownResource{
		Address: "coder_metadata.quota", Mode: eval.Managed, Type: "coder_metadata", Name: "quota",
		Values: values{"daily_cost": planned.GetDailyCost() - v.dailyCost},
	}))
	var changes []values
	for _, replaced := range planned.GetResourceReplacements() {
		changes = append(changes, values{
			"address": replaced.GetResource(),
			"change":  values{"actions": []string{"delete", "create"}, "replace_paths": replaced.GetPaths()},
		})
	}
	plan["resource_changes"] = changes
	return json.Marshal(plan)
}

// describeReplacements ends each line with the words that Coder makes a warning of.
func describeReplacements(planned *proto.PlanComplete) string {
	var text strings.Builder
	for _, replaced := range planned.GetResourceReplacements() {
		fmt.Fprintf(&text, "%s: %s # forces replacement\n", replaced.GetResource(), strings.Join(replaced.GetPaths(), ", "))
	}
	return text.String()
}

func valuesOf(in *eval.Instance) values {
	content, _ := plain(in.Value).(values)
	return content
}

// plain converts a value for encoding/json. As in Terraform's plan, an unknown
// value is left out of an object or map, and is null in a list.
func plain(value cty.Value) any {
	value, _ = value.Unmark()
	switch t := value.Type(); {
	case !value.IsKnown() || value.IsNull():
		return nil
	case t == cty.String:
		return value.AsString()
	case t == cty.Number:
		return json.Number(value.AsBigFloat().Text('f', -1))
	case t == cty.Bool:
		return value.True()
	case t.IsObjectType() || t.IsMapType():
		object := values{}
		for key, element := range value.AsValueMap() {
			if element.IsKnown() {
				object[key] = plain(element)
			}
		}
		return object
	}
	list := []any{}
	for _, element := range value.AsValueSlice() {
		list = append(list, plain(element))
	}
	return list
}
