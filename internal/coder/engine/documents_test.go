package engine_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// documentArguments are those that hold YAML or JSON, as templates that take it from var.text.
func documentArguments() map[string]string {
	return map[string]string{
		"content": block("cluster", "") + block("manifest", "content = var.text"),
		"patch":   pod("patch = var.text"),
		"spec":    block("cluster", "cluster_api { spec = var.text }"),
		"values":  block("cluster", "vcluster { values = var.text }"),
	}
}

func TestEveryDocumentIsBounded(t *testing.T) {
	bomb := "a: &a " + strings.Repeat("x", 200_000) + "\nb: [" + strings.Repeat("*a,", 5000) + "]"
	for argument, main := range documentArguments() {
		attempt := trial(t, `variable "text" {};`+main)
		attempt.Variables = map[string]string{"text": bomb}
		require.ErrorContains(t, newEngine().Validate(t.Context(), attempt), "larger than 16 MiB, with its aliases expanded. Make it smaller.", argument)
	}
}

// The secret is put together in the template, so that only its mark tells that it is one.
func sensitiveText(text string) string {
	return `locals { text = sensitive(base64decode(base64encode(` + strconv.Quote(text) + `))) };`
}

func TestAMistakeInASensitiveDocumentQuotesNothing(t *testing.T) {
	for argument, main := range documentArguments() {
		for _, text := range []string{"a: *hunter2", "hunter2: 1\nhunter2: 2", "a: !!int hunter2", "spec: {hunter2: 1}", "metadata: {labels: hunter2}"} {
			err := newEngine().Validate(t.Context(), trial(t, sensitiveText(text)+strings.ReplaceAll(main, "var.text", "local.text")))
			require.ErrorContains(t, err, "Invalid", "%s: %s", argument, text)
			require.NotContains(t, err.Error(), "hunter2", argument)
		}
	}
}

func TestWhatIsParsedOutOfASecretIsMasked(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	for text, secret := range map[string]string{
		head + "data: {password: hunter2}":                                 "hunter2",
		head + "data: {hunter2: x}":                                        "hunter2",
		head + "data:\n  a: >\n    hunter2\n    folded\n":                  "hunter2",
		strings.Replace(head, "v1", "example.com/v1", 1) + "pin: 73914650": "73914650",
		head + `data: {a: "hunter\x32"}`:                                   "hunter2",
	} {
		rendered := render(t, trial(t, sensitiveText(text)+block("cluster", "")+block("manifest", "content = local.text")))
		require.Contains(t, rendered, "kind: ConfigMap")
		require.NotContains(t, rendered, secret, text)
	}
	rendered := render(t, trial(t, sensitiveText("metadata: {annotations: {a: hunter2}}")+pod("patch = local.text")))
	require.NotContains(t, rendered, "hunter2")
}

func TestControlCharactersArriveAsTheyAre(t *testing.T) {
	for _, encode := range []string{"yamlencode", "jsonencode"} {
		main := `variable "text" {};` + pod(`patch = `+encode+`({ metadata = { annotations = { a = var.text } } })`) +
			block("manifest", `content = `+encode+`({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "a" }, data = { a = var.text } })`)
		for _, text := range []string{"a\u007fb", "a\u0085b", "O\u0092Brien", "a\uffffb", "a\u2028b"} {
			attempt := trial(t, main)
			attempt.Variables = map[string]string{"text": text}
			rendered := render(t, attempt)
			require.Equal(t, text, objectsOf[corev1.ConfigMap](t, rendered, "ConfigMap")[0].Data["a"], encode)
			require.Equal(t, text, objectsOf[appsv1.Deployment](t, rendered, "Deployment")[0].Spec.Template.Annotations["a"], encode)
		}
	}
}
