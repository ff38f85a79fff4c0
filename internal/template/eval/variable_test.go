package eval_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func declaring(body string) string {
	return lines(`variable "v" {;` + body + `;};output "out" { value = var.v }`)
}

func setting(text string) eval.Input { return eval.Input{Variables: map[string]string{"v": text}} }

func TestVariablesFromText(t *testing.T) {
	for _, tc := range []struct{ body, text, want string }{
		{``, `[1] ${x}`, `"[1] ${x}"`},
		{`type = string`, `"a"`, `"\"a\""`},
		{`type = number`, `1.50`, `1.5`},
		{`type = bool`, `true`, `true`},
		{`type = any`, `{a = 1}`, `{"a":1}`},
		{`type = list`, `[1, "a"]`, `["1","a"]`},
		{`type = set(string)`, `["b", "a", "b"]`, `["a","b"]`},
		{`type = map(object({ a = optional(number, 1 + 1), b = optional(bool) }))`, `{"k": {}}`, `{"k":{"a":2,"b":null}}`},
		{`type = list(string);default = ["a"]`, `null`, `null`},
		{`type = list(string);default = ["a"];nullable = false`, `null`, `["a"]`},
	} {
		require.Equal(t, tc.want, out(t, evaluate(t, root(declaring(tc.body)), setting(tc.text))), tc.body)
	}
}

func TestBadVariables(t *testing.T) {
	for _, tc := range []struct{ body, text, want string }{
		{`type = number`, `many`, `main.tf:1: Invalid value for variable: The value does not suit var.v: a number is required`},
		{`type = list(string)`, `[`, `must be written in HCL or JSON, as a list of string`},
		{`type = list(string)`, `[file("main.tf")]`, `must be a constant`},
		{`type = list(string);nullable = false`, `null`, `cannot be null`},
		{`type = strin`, ``, `main.tf:2: Invalid type specification`},
		{`type = number;default = "x"`, ``, `main.tf:3: Invalid default value`},
		{`default = null;nullable = false`, ``, `main.tf:2: Invalid default value`},
		{`default = local.a`, ``, `Variables not allowed`},
		{`sensitive = "maybe"`, ``, `"sensitive" must be a bool`},
		{`validation {;condition = var.v != "x";error_message = "Not ${var.v}.";}`, `x`, "main.tf:1: Invalid value for variable: Not x.\n\nThis was checked for var.v by the rule at main.tf:3"},
		{`validation {;condition = var.v == "x" ? null : true;error_message = "";}`, `x`, `true or false, not null`},
	} {
		require.Contains(t, refusal(t, root(declaring(tc.body)), setting(tc.text)), tc.want)
	}
	require.Contains(t, refusal(t, root(declaring("")), eval.Input{}), `main.tf:1: No value for required variable`)
	require.Contains(t, refusal(t, root(`variable "vv" { default = 1 }`), setting("")), `no such variable`)
	require.Contains(t, refusal(t, root(`variable "count" {}`), eval.Input{}), `Invalid variable name`)
}

func TestModuleVariables(t *testing.T) {
	template := func(arguments string) files {
		return files{
			"main.tf": lines(`module "m" {;source = "./m";` + arguments + `;};output "out" { value = module.m.out }`),
			"m/main.tf": declaring(`type = number;default = 5;nullable = false;validation {;condition = var.v <= local.most;error_message = "Too high.";}`) +
				lines(`variable "most" {};locals { most = var.most }`),
			"m/terraform.tfvars": "v = 1",
		}
	}
	require.Equal(t, `5`, out(t, evaluate(t, template(`most = 9;v = null`), eval.Input{})))
	require.Equal(t, `7`, out(t, evaluate(t, template(`most = 9;v = "7"`), eval.Input{})))
	require.Contains(t, refusal(t, template(`most = 9;v = 10`), eval.Input{}), "main.tf:4: Invalid value for variable: Too high.")
	require.Contains(t, refusal(t, template(`v = 1`), eval.Input{}), `main.tf:1: Missing required argument: The argument "most"`)
}

func TestAValidationMayReferToOtherVariables(t *testing.T) {
	main := declaring(`validation {;condition = var.v != local.w;error_message = "Same.";}`) + lines(`locals { w = var.w };variable "w" {;default = "w";}`)
	require.Equal(t, `"a"`, out(t, evaluate(t, root(main), setting("a"))))
	require.Contains(t, refusal(t, root(main), setting("w")), "Same.")

	// Terraform (1.11) calls this a cycle too.
	mutual := strings.Replace(main, `default = "w"`, lines(`default = "w";validation {;condition = var.v != var.w;error_message = "Same.";}`), 1)
	require.Contains(t, refusal(t, root(mutual), setting("a")), "Cycle")
}

func TestLaterSourcesOfAValueWin(t *testing.T) {
	content := root(declaring(`default = "default"`))
	for _, name := range []string{"terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars.json", "b.auto.tfvars"} {
		if content[name] = `v = "` + name + `"`; name[len(name)-1] == 'n' {
			content[name] = `{"v": "` + name + `"}`
		}
		require.Equal(t, `"`+name+`"`, out(t, evaluate(t, content, eval.Input{})))
	}
	require.Equal(t, `"given"`, out(t, evaluate(t, content, setting("given"))))

	content["other.tfvars"], content["c.auto.tfvars"] = `v = "unread"`, `w = 1`
	result, diags := attempt(t, content, eval.Input{})
	require.Equal(t, `"b.auto.tfvars"`, out(t, result))
	require.Contains(t, messages(diags), "c.auto.tfvars:1: Value for undeclared variable")
}

func TestVariablesAreDescribedAsWritten(t *testing.T) {
	config, diags := eval.Load(t.Context(), fileSystem(files{
		"a.tf":      lines(`variable "z" {;type = list( string );default = [1];description = "Zed.";sensitive = true;};variable "y" {}`),
		"b.tf.json": `{"variable": {"x": {"type": "bool", "default": null}}}`,
	}), nil)
	require.Empty(t, diags)
	var got [][]any
	for _, v := range config.Variables() {
		fallback := "required"
		if v.Default != cty.NilVal {
			fallback = show(t, v.Default)
		}
		got = append(got, []any{v.Name, v.Type, fallback, v.Description, v.Sensitive})
	}
	require.Equal(t, [][]any{{"z", "list( string )", `["1"]`, "Zed.", true}, {"y", "", "required", "", false}, {"x", "bool", "null", "", false}}, got)
}
