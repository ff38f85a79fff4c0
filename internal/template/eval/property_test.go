package eval_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func TestTheOrderOfDeclarationsChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		values, declarations := []int{1}, []string{"locals { v0 = 1 }"}
		for i := 1; i < 25; i++ {
			a, b := random.IntN(i), random.IntN(i)
			values = append(values, (values[a]+values[b]*i)%1000)
			declarations = append(declarations,
				fmt.Sprintf(`resource "test_thing" "r%d" { size = local.v%d * %[1]d }`, i, b),
				fmt.Sprintf("locals { v%d = (local.v%d + test_thing.r%[1]d.size) %% 1000 }", i, a))
		}
		declarations = append(declarations, `output "out" { value = local.v24 }`)
		content := files{}
		for _, i := range random.Perm(len(declarations)) {
			content[fmt.Sprintf("%d.tf", random.IntN(3))] += declarations[i] + "\n"
		}
		require.Equal(t, fmt.Sprint(values[24]), out(t, evaluate(t, content, eval.Input{})))
	}
}

func TestASecretStaysSensitiveThroughAnyFunctions(t *testing.T) {
	steps := []string{
		`upper(X)`, `base64encode(X)`, `jsonencode({ a = X })`, `yamlencode([X])`, `"a${X}"`, `format("%s", X)`, `join(",", ["a", X])`, `sha256(X)`,
		`replace(X, "/a/", "b")`, `coalesce("", X)`, `lookup({ a = X }, "a")`, `try(X, "")`, `one([for v in [X] : v])`, `urlencode(X)`, `trimspace(X)`,
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 60 {
		expression := `sensitive("secret")`
		for range 1 + random.IntN(4) {
			expression = strings.Replace(steps[random.IntN(len(steps))], "X", expression, 1)
		}
		require.Contains(t, refusal(t, root(`output "out" { value = `+expression+` }`), eval.Input{}), "Add sensitive = true", expression)
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add(lines(`locals { a = [for i in range(3) : "${i}%{if i > 1}b%{endif}"] };output "out" { value = flatten([local.a, cidrsubnet("10.0.0.0/8", 8, 1)]) }`))
	f.Add(lines(thing(`count = 2;dynamic "item" {;for_each = { a = 1 };content { key = item.key };};lifecycle { ignore_changes = [tags["a"]] }`)))
	f.Add(lines(`variable "a" {;type = object({ b = optional(list(string), []) });default = {};};module "m" {;source = "./echo";in = var.a;}`))
	f.Fuzz(func(t *testing.T, main string) {
		result, diags := attempt(t, files{"main.tf": main, "echo/main.tf": echoModule}, eval.Input{})
		require.Equal(t, diags.HasErrors(), result == nil)
		if !strings.Contains(main, "panic") {
			require.NotContains(t, messages(diags), "Internal error")
		}
	})
}
