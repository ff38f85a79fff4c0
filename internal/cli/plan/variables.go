package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
)

// givenVariables returns what `coder templates push` would send: the folder's variable files, then --variables-file, then each --variable.
func (r Request) givenVariables(declared []*proto.TemplateVariable) (map[string]string, error) {
	for _, name := range slices.Sorted(maps.Keys(r.Variables)) {
		// A push would drop it, and so hide a typing mistake.
		if !slices.ContainsFunc(declared, func(v *proto.TemplateVariable) bool { return v.GetName() == name }) {
			return nil, fmt.Errorf("--variable: the template has no variable %q", name)
		}
	}
	files, err := codersdk.DiscoverVarsFiles(r.Dir)
	if err != nil {
		return nil, err
	}
	values, err := codersdk.ParseUserVariableValues(files, "", nil)
	if err != nil {
		return nil, fmt.Errorf("a push would fail to read the folder's variable files: %w", err)
	}
	fromFile, err := codersdk.ParseUserVariableValues(nil, r.VariablesFile, nil)
	if _, unopened := errors.AsType[*fs.PathError](err); unopened {
		return nil, fmt.Errorf("--variables-file: %w", err)
	} else if err != nil {
		// The parser's message may quote a value.
		return nil, fmt.Errorf("--variables-file: %s is not YAML that maps names to strings", r.VariablesFile)
	}
	given := map[string]string{}
	for _, value := range append(values, fromFile...) {
		given[value.Name] = value.Value
	}
	maps.Copy(given, r.Variables)
	return given, nil
}

// resolveVariables returns the values that builds would get after a push. A variable takes the
// value that is given, else the one that is stored with the active version, else its default.
func resolveVariables(declared []*proto.TemplateVariable, given map[string]string, stored []codersdk.TemplateVersionVariable) (values []*proto.VariableValue, warnings []string, _ error) {
	var redacted, missing []string
	for _, variable := range declared {
		name := variable.GetName()
		value, isGiven := given[name]
		switch i := slices.IndexFunc(stored, func(v codersdk.TemplateVersionVariable) bool { return v.Name == name }); {
		case isGiven:
		case i < 0:
			value = variable.GetDefaultValue()
		case stored[i].Sensitive:
			redacted = append(redacted, name)
			continue
		default:
			if value = stored[i].Value; value == stored[i].DefaultValue && value != variable.GetDefaultValue() && !variable.GetRequired() {
				warnings = append(warnings, fmt.Sprintf("The variable %q has a new default, but a push keeps its stored value unless it is given --variable. So does this plan.", name))
			}
		}
		switch {
		case value == "" && variable.GetRequired():
			missing = append(missing, name)
		case value != "" || variable.GetDefaultValue() != "":
			values = append(values, &proto.VariableValue{Name: name, Value: value, Sensitive: variable.GetSensitive()})
		}
	}
	const how = "Give each with --variable NAME=VALUE or in --variables-file"
	var errs []error
	if len(redacted) > 0 {
		errs = append(errs, fmt.Errorf("a push would keep the stored values of sensitive variables, which Coder shows to nobody: %s. %s, also one that is empty", strings.Join(redacted, ", "), how))
	}
	if len(missing) > 0 {
		errs = append(errs, fmt.Errorf("a push would fail, since required variables have no value: %s. %s", strings.Join(missing, ", "), how))
	}
	return values, warnings, errors.Join(errs...)
}
