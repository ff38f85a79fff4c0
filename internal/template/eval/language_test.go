package eval_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

const echoModule = `
variable "in" { default = "nothing" }
resource "test_thing" "a" { input = var.in }
output "value" { value = test_thing.a.output }
output "id" { value = test_thing.a.id }`

func TestLanguage(t *testing.T) {
	for name, tc := range map[string]struct{ main, want string }{
		"locals in any order": {`
			output "out" { value = local.b }
			locals { b = local.a + 1 }
			locals { a = 1 }`, `2`},
		"count and splats": {`
			resource "test_thing" "a" {
			  count = "2"
			  name  = "n${count.index}"
			}
			output "out" { value = [test_thing.a[*].name, test_thing.a.*.size, test_thing.a[1].id, resource.test_thing.a.0.name] }`,
			`[["n0","n1"],[1,1],"test_thing.a[1]","n0"]`},
		"count of zero": {`
			resource "test_thing" "a" { count = 0 }
			output "out" { value = [test_thing.a, one(test_thing.a[*].id), try(test_thing.a[0].id, "none")] }`, `[[],null,"none"]`},
		"splat of a single resource": {`
			resource "test_thing" "a" {}
			output "out" { value = test_thing.a[*].size }`, `[1]`},
		"for_each": {`
			resource "test_thing" "a" {
			  for_each = { x = 1, "y\"$${z}" = 2 }
			  size     = each.value
			}
			resource "test_thing" "b" {
			  for_each = test_thing.a
			  input    = each.value.id
			}
			output "out" { value = [test_thing.a.x.size, values(test_thing.b)[*].output] }`,
			`[1,["test_thing.a[\"x\"]","test_thing.a[\"y\\\"$${z}\"]"]]`},
		"for_each over an empty set": {`
			resource "test_thing" "a" { for_each = toset([]) }
			output "out" { value = test_thing.a }`, `{}`},
		"null takes the default": {`
			resource "test_thing" "a" { size = null }
			output "out" { value = [test_thing.a.size, test_thing.a.spec, test_thing.a.item] }`, `[1,null,[]]`},
		"dynamic blocks keep their order": {`
			resource "test_thing" "a" {
			  item { key = "first" }
			  dynamic "item" {
			    for_each = { second = ["p", "q"] }
			    content {
			      key = item.key
			      dynamic "part" {
			        for_each = item.value
			        iterator = local
			        content { name = "${item.key}${local.key}${local.value}" }
			      }
			    }
			  }
			  item { key = "third" }
			}
			output "out" { value = [test_thing.a.item[*].key, test_thing.a.item[1].part[*].name] }`,
			`[["first","second","third"],["second0p","second1q"]]`},
		"set and single blocks": {`
			resource "test_thing" "a" {
			  label { name = "x" }
			  label { name = "x" }
			  spec { image = "i" }
			}
			output "out" { value = [length(test_thing.a.label), test_thing.a.spec.image] }`, `[1,"i"]`},
		"unknown dynamic block": {`
			resource "test_cluster" "c" {}
			resource "test_thing" "a" {
			  dynamic "label" {
			    for_each = split(",", test_cluster.c.endpoint)
			    content { name = label.value }
			  }
			}
			output "out" { value = test_thing.a.label }`, `"?"`},
		"a loop variable hides a prefix": {`output "out" { value = [for var in [{ a = 1 }] : var.a] }`, `[1]`},
		"paths": {`
			module "m" { source = "./paths" }
			output "out" { value = [path.module, terraform.workspace, module.m.all] }`, `[".","default",["paths",".","/template","hello"]]`},
		"modules with count": {`
			module "m" {
			  source = "./echo"
			  count  = 2
			  in     = count.index
			}
			output "out" { value = [module.m[*].value, module.m[1]] }`, `[[0,1],{"id":"module.m[1].test_thing.a","value":1}]`},
		"modules with for_each": {`
			module "m" {
			  source    = "./echo"
			  for_each  = toset(["k"])
			  in        = each.value
			  providers = { test = test }
			}
			output "out" { value = [module.m["k"].id, [for m in module.m : m.value]] }`, `["module.m[\"k\"].test_thing.a",["k"]]`},
		"nested modules": {`
			module "m" {
			  source = "./outer"
			  count  = 2
			  n      = count.index
			}
			output "out" { value = module.m[*].ids }`, `[[],["module.m[1].module.inner[0].test_thing.a"]]`},
		"a module's output feeds its own input": {`
			module "m" {
			  source = "./paths"
			  unused = module.m.all
			}
			output "out" { value = module.m.echo[0] }`, `"paths"`},
		"try catches a missing output": {`
			module "m" { source = "./echo" }
			output "out" { value = try(module.m.absent, module.m.value) }`, `"nothing"`},
		"conditions that hold or are unknown": {`
			resource "test_cluster" "c" {
			  count = 1
			  lifecycle {
			    prevent_destroy = false
			    precondition {
			      condition     = count.index == 0
			      error_message = "no"
			    }
			    postcondition {
			      condition     = self.endpoint == "x"
			      error_message = "no"
			    }
			  }
			}
			output "out" { value = test_cluster.c[0].endpoint }`, `"?"`},
		"settings and providers": {`
			terraform {
			  required_version = ">= 1.0"
			  required_providers {
			    test = { source = "example/test" }
			  }
			}
			provider "test" {}
			provider "site" { url = "https://${local.host}" }
			locals { host = "example.com" }
			resource "test_thing" "a" { provider = test }
			module "m" { source = "./site" }
			output "out" { value = module.m.url }`, `"https://example.com"`},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, tc.want, out(t, evaluate(t, files{
				"main.tf":        tc.main,
				"echo/main.tf":   echoModule,
				"paths/greeting": "hello",
				"paths/main.tf": `
					variable "unused" { default = null }
					output "echo" { value = var.unused }
					output "all" { value = [path.module, path.root, path.cwd, file("${path.module}/greeting")] }`,
				"outer/main.tf": `
					variable "n" {}
					module "inner" {
					  source = "../echo"
					  count  = var.n
					}
					output "ids" { value = module.inner[*].id }`,
				"site/main.tf": `
					provider "site" {}
					data "site_info" "a" {}
					output "url" { value = data.site_info.a.url }`,
			}, eval.Input{})))
		})
	}
}

func TestJSONSyntax(t *testing.T) {
	result := evaluate(t, files{"echo/main.tf": echoModule, "main.tf.json": `{
		"//": "a comment",
		"terraform": {"required_version": ">= 1.0"},
		"variable": {"v": {"type": "object({a = optional(number, 7), b = string})", "default": {"b": "${text}"}}},
		"locals": {"keys": ["x", "${var.v.a}"]},
		"module": {"m": {"source": "./echo", "in": {"${var.v.a}": [true, null]}}},
		"resource": {"test_thing": {"a": {
			"count": 1,
			"depends_on": ["module.m"],
			"spec": {"image": "i${count.index}"},
			"dynamic": {"item": {"for_each": "${local.keys}", "iterator": "it", "content": {"key": "${it.value}"}}},
			"lifecycle": {"ignore_changes": ["name"]}
		}}},
		"output": {"out": {"value": ["${var.v.b}", "${module.m.value}", "${test_thing.a[0].item[*].key}", "${test_thing.a[0].spec.image}"]}}
	}`}, eval.Input{})
	require.Equal(t, `["${text}",{"7":[true,null]},["x","7"],"i0"]`, out(t, result))
}

func TestOverrideFiles(t *testing.T) {
	content := files{
		"main.tf": `
			variable "v" { default = "1" }
			locals {
			  a = "a"
			  b = "b"
			}
			resource "test_thing" "a" {
			  name = "base"
			  size = 2
			  item { key = "one" }
			  item { key = "two" }
			  spec { image = "kept" }
			  lifecycle { ignore_changes = [size] }
			}
			output "out" { value = [var.v, local.a, local.b, test_thing.a.name, test_thing.a.size, test_thing.a.item[*].key, test_thing.a.spec.image] }`,
		"a_override.tf": `
			variable "v" { type = number }
			locals { b = "B" }
			resource "test_thing" "a" {
			  name = "first"
			  dynamic "item" {
			    for_each = ["new"]
			    content { key = item.value }
			  }
			  lifecycle { prevent_destroy = false }
			}`,
		"override.tf.json": `{"resource": {"test_thing": {"a": {"name": "last"}}}}`,
		".hidden.tf":       "not parsed",
		"main.tf~":         "not parsed",
	}
	result := evaluate(t, content, eval.Input{})
	require.Equal(t, `[1,"a","B","last",2,["new"],"kept"]`, out(t, result))
	require.Len(t, result.Memory, 1, "ignore_changes survives an override of another lifecycle argument")
}
