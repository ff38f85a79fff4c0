package metadata

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// maxPlanValues leaves half of a 4 MiB message to the rest of an import.
const maxPlanValues = 2 << 20

type planModule struct {
	Address   string         `json:"address,omitempty"`
	Resources []planResource `json:"resources,omitempty"`
	Children  []*planModule  `json:"child_modules,omitempty"`
}

type planResource struct {
	Address string                     `json:"address"`
	Mode    eval.Mode                  `json:"mode"`
	Type    string                     `json:"type"`
	Name    string                     `json:"name"`
	Index   *int64                     `json:"index,omitempty"`
	Values  map[string]json.RawMessage `json:"values"`
}

// PlanJSON returns an import's plan. Coder's parameter form reads from it the
// data sources that it cannot evaluate itself, so it holds only their results.
func PlanJSON(result *eval.Result) ([]byte, error) {
	root := &planModule{}
	room := maxPlanValues
	for _, in := range result.Instances {
		if in.Block.Mode != eval.Data || strings.HasPrefix(in.Block.Type, "coder_") {
			continue
		}
		resource := planResource{Address: in.Address, Mode: eval.Data, Type: in.Block.Type, Name: in.Block.Name}
		if in.Key != cty.NilVal {
			if in.Key.Type() != cty.Number {
				continue // The form of Coder 2.34 panics on the key of a for_each.
			}
			resource.Index = new(index(in))
		}
		resource.Values, room = planValues(in, room)
		module := root.descendant(in.Module)
		module.Resources = append(module.Resources, resource)
	}
	return json.Marshal(map[string]any{
		"format_version": "1.2",
		"prior_state":    map[string]any{"format_version": "1.0", "values": map[string]any{"root_module": root}},
	})
}

// planValues leaves out the arguments, which Coder can read in the template and
// which may hold credentials, and whatever is sensitive, unknown or too large.
func planValues(in *eval.Instance, room int) (map[string]json.RawMessage, int) {
	values := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(in.Value.Type().AttributeTypes())) {
		value := in.Value.GetAttr(name)
		// The id of a data "http" is its URL.
		if _, written := in.Ranges[name]; written || name == "id" || value.ContainsMarked() || value.IsNull() {
			continue
		}
		encoded, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
		// Coder keeps the plan as jsonb, which cannot hold a NUL.
		if err == nil && len(encoded) <= room && !bytes.Contains(encoded, []byte(`\u0000`)) {
			values[name] = encoded
			room -= len(encoded)
		}
	}
	return values, room
}

// descendant finds or adds the module at an address, and those on the way to it.
func (m *planModule) descendant(address string) *planModule {
	if address == "" {
		return m
	}
	parent := m
	if cut := strings.LastIndex(address, ".module."); cut >= 0 {
		parent = m.descendant(address[:cut])
	}
	for _, child := range parent.Children {
		if child.Address == address {
			return child
		}
	}
	child := &planModule{Address: address}
	parent.Children = append(parent.Children, child)
	return child
}
