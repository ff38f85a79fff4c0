package eval_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// lines lets a template stand on one line of a table, with ; for a line break.
func lines(text string) string { return strings.ReplaceAll(text, ";", "\n") + "\n" }

func thing(body string) string { return `resource "test_thing" "a" {;` + body + `;};` }

func withEcho(main string) files { return files{"main.tf": lines(main), "echo/main.tf": echoModule} }

func TestWhatIsUnsupportedIsRefusedByName(t *testing.T) {
	for main, want := range map[string]string{
		`resource "docker_container" "a" { count = 0 }`:              `main.tf:1: Unsupported resource type "docker_container"`,
		`data "external" "a" {}`:                                     `main.tf:1: Unsupported data source "external"`,
		`resource "test_thingy" "a" {}`:                              `Did you mean "test_thing"?`,
		`resource "site_info" "a" {}`:                                `Did you mean a data block?`,
		`provider "docker" {}`:                                       `main.tf:1: Unsupported provider "docker"`,
		`provider "test" { region = "x" }`:                           `argument "region" of the provider "test"`,
		`provider "test" { alias = "x" }`:                            `alias of the provider "test" block`,
		`terraform {;backend "s3" {};}`:                              `main.tf:2: Unsupported backend "s3" block`,
		`terraform {;cloud {};}`:                                     `cloud block`,
		`terraform {;provider_meta "x" {};}`:                         `provider_meta "x" block`,
		`terraform { experiments = [x] }`:                            `experiments argument`,
		`import {}`:                                                  `import block`,
		`action "a" "b" {}`:                                          `action "a" "b" block`,
		`locals { a = provider::x::y() }`:                            `function provider::x::y`,
		`module "m" {;source = "./echo";providers = { a = a.b };}`:   `main.tf:3: Unsupported choice of a provider`,
		`module "m" {;source = "./echo";providers = { a.b = a };}`:   `provider alias`,
		thing(`provisioner "local-exec" {}`):                         `main.tf:2: Unsupported provisioner "local-exec" block`,
		thing(`connection {}`):                                       `connection block`,
		thing(`provider = test.other`):                               `choice of a provider other than "test"`,
		thing(`lifecycle { prevent_destroy = true }`):                `lifecycle argument prevent_destroy`,
		thing(`lifecycle { replace_triggered_by = [test_thing.b] }`): `lifecycle argument replace_triggered_by`,
	} {
		t.Run(want, func(t *testing.T) {
			got := refusal(t, withEcho(main), eval.Input{})
			require.Contains(t, got, want)
			require.Contains(t, got, "on a Terraform provisioner")
		})
	}
}

func TestMistakesGetOneErrorAtTheirLine(t *testing.T) {
	const cluster = `resource "test_cluster" "c" {};`
	const failing = `{;condition = false;error_message = "Told you.";};`
	for main, want := range map[string]string{
		`locals {;a = ;}`:                                        `main.tf:2: Invalid expression`,
		`resorce "a" "b" {}`:                                     `Did you mean "resource"?`,
		`variable "a b" {}`:                                      `main.tf:1: Invalid name`,
		`locals { a = 1 };locals { a = 2 }`:                      `main.tf:2: Duplicate declaration: local.a is already declared at main.tf:1`,
		`locals {;a = local.b;b = local.a;}`:                     `main.tf:2: Cycle: These depend on each other: local.a -> local.b -> local.a`,
		`locals {;abc = 1;b = local.abd;}`:                       `main.tf:3: Reference to undeclared local value: local.abd is not declared in this module. Did you mean "local.abc"?`,
		`locals { a = false ? var.x : 1 }`:                       `Reference to undeclared input variable`,
		`locals { a = try(module.x.y, 1) }`:                      `Reference to undeclared module`,
		`locals { a = "${HOME}" }`:                               `write $${ for a literal ${`,
		`locals { a = path.home }`:                               `The attributes of "path" are: cwd, module, root`,
		`locals { a = false ? uper("") : "" }`:                   `no function named "uper". Did you mean "upper"?`,
		`locals {;a = 1 + "x";b = local.a.y;}`:                   `main.tf:2: Invalid operand`,
		`output "a" {}`:                                          `The argument "value" is required`,
		`data "site_info" "a" {};locals { a = site_info.a.url }`: `Did you mean "data.site_info.a"?`,

		thing(`count = 0;names = 1`):                           `main.tf:3: Unsupported argument: An argument named "names" is not expected here. Did you mean "name"?`,
		thing(`id = 1`):                                        `main.tf:2: Read-only attribute`,
		thing(`size = "big"`):                                  `main.tf:2: Incorrect value type: Inappropriate value for "size": a number is required`,
		thing(`item {}`):                                       `main.tf:2: Missing required argument`,
		thing(`item { key = null }`):                           `"key" is required, but its value is null`,
		thing(`spec {};spec {}`):                               `main.tf:3: Too many spec blocks`,
		thing(`name = test_thing.a.id`):                        `Cycle`,
		thing(`name = count.index`):                            `only be used in a block that has count`,
		thing(`for_each = each.key`):                           `not in for_each itself`,
		thing(`name = self.id`):                                `self can only be used in a postcondition`,
		thing(`count = 1;for_each = {}`):                       `main.tf:3: Both count and for_each`,
		thing(`count = -1`):                                    `whole number, zero or more`,
		thing(`count = 1.5`):                                   `whole number, zero or more`,
		thing(`count = null`):                                  `whole number, zero or more`,
		thing(`count = length(uuid())`):                        `known only while a workspace is built`,
		thing(`for_each = toset([uuid()])`):                    `known only while a workspace is built`,
		thing(`for_each = ["a"]`):                              `Convert a list with toset()`,
		thing(`for_each = toset([1])`):                         `must hold strings`,
		thing(`for_each = null`):                               `cannot be null`,
		thing(`for_each = sensitive({})`):                      `A sensitive value cannot be used in for_each`,
		thing(`depends_on = [test_thing.b]`):                   `test_thing.b is not declared`,
		thing(`dynamic "iten" {}`):                             `Did you mean "item"?`,
		thing(`dynamic "item" { for_each = [] }`):              `exactly one content block`,
		thing(`dynamic "label" {;for_each = 1;content {};}`):   `main.tf:3: Invalid dynamic for_each value`,
		thing(`lifecycle { ignore_changes = [absent] }`):       `main.tf:2: Unsupported attribute`,
		thing(`lifecycle {};lifecycle {}`):                     `main.tf:3: Duplicate lifecycle block`,
		thing(`lifecycle {;precondition ` + failing + `}`):     `main.tf:4: Resource precondition failed: Told you.`,
		thing(`lifecycle {;postcondition ` + failing + `}`):    `main.tf:4: Resource postcondition failed: Told you.`,
		`output "a" {;value = 1;precondition ` + failing + `}`: `main.tf:4: Output precondition failed: Told you.`,
		`output "a" { value = [sensitive(1)] }`:                `Add sensitive = true`,

		thing(`count = 1`) + `locals { a = test_thing.a.id }`:         `name one instance, as in test_thing.a[0].id`,
		thing(`count = 0`) + `locals { a = test_thing.a[*].nam }`:     `test_thing.a has no attribute "nam". Did you mean "name"?`,
		thing(`count = 9;name = "fail"`):                              `main.tf:1: Cannot evaluate test_thing.a[0]`,
		thing(`name = "fail input";input = 1`):                        `main.tf:3: Invalid argument of test_thing.a: input: `,
		thing(`name = "panic"`):                                       `main.tf:1: Internal error`,
		cluster + `moved {;from = test_cluster.c;to = test_thing.a;}`: `main.tf:2: Moved object still exists`,

		`module "m" {}`:                                              `"source" is required`,
		`module "m" { source = var.a }`:                              `cannot depend on var.a. Use only literals, locals and variables with const = true`,
		`module "m" { source = "./absent" }`:                         `main.tf:1: Cannot load module: Module "m": there is no folder absent`,
		`module "m" { source = "../echo" }`:                          `only a folder of the template`,
		`module "m" {;source = "./echo";inn = 1;}`:                   `main.tf:3: Unsupported argument: The module "m" has no variable "inn". Did you mean "in"?`,
		`module "m" { source = "./echo" };locals { a = module.m.x }`: `main.tf:2: Unsupported attribute`,
		`module "m" {;source = "./echo";count = module.m[0].id;}`:    `Cycle`,
	} {
		t.Run(want, func(t *testing.T) {
			got := refusal(t, withEcho(main), eval.Input{Preview: true})
			require.Contains(t, got, want)
			require.Equal(t, 1, strings.Count(got, "main.tf:")-strings.Count(got, "at main.tf:"), got)
		})
	}
}

func TestFoldersThatAreNoTemplate(t *testing.T) {
	require.Contains(t, refusal(t, files{"README.md": ""}, eval.Input{}), "has no .tf or .tf.json file")
	require.Contains(t, refusal(t, files{"override.tf": `locals { a = 1 }`}, eval.Input{}), "override.tf:1: Nothing to override")
}

func TestJoinedErrorsOfABlockTypeAreLocatedOneByOne(t *testing.T) {
	got := refusal(t, withEcho(thing(`name = "fail twice";item { key = 1 };item {;key = 2;}`)), eval.Input{})
	require.Contains(t, got, "main.tf:5: Invalid argument of test_thing.a: item.1.key: first.")
	require.Contains(t, got, "main.tf:3: Invalid argument of test_thing.a: item.0.token is not acceptable. The details are hidden")
}

func TestIndependentErrorsAreAllReportedUpToABound(t *testing.T) {
	template := func(n int) files {
		var main strings.Builder
		for i := range n {
			fmt.Fprintf(&main, "locals { a%d = [][0] }\n", i)
		}
		return root(main.String())
	}
	require.Equal(t, 3, strings.Count(refusal(t, template(3), eval.Input{}), "Invalid index"))
	require.Equal(t, 50, strings.Count(refusal(t, template(300), eval.Input{}), "Invalid index"))
}

func TestWarnings(t *testing.T) {
	for main, want := range map[string]string{
		thing(`count = 2;old = "x"`):                        "main.tf:3: Argument is deprecated: Use name.",
		thing(`count = 2;name = "warn"`):                    "main.tf:1: Warning from test_thing.a",
		thing(`lifecycle { create_before_destroy = true }`): "main.tf:2: create_before_destroy has no effect",

		`check "a" {;assert {;condition = false;error_message = "Odd.";};}`: "main.tf:3: Check block assertion failed: Odd.",
	} {
		result, diags := attempt(t, withEcho(main), eval.Input{})
		require.NotNil(t, result, messages(diags))
		require.Len(t, diags, 1)
		require.Contains(t, messages(diags), want)
	}
}
