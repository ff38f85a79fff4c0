package engine_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

func TestShippedTemplatesRender(t *testing.T) {
	for name, want := range map[string]string{
		"vcluster": "kind: VCluster", "regions": "kind: VCluster", "git": "kind: VCluster",
		"cluster-api": "class: default-worker", "existing": "kind: RoleBinding", "imported": "kind: Deployment",
		"kubernetes": "namespace: workspaces", "images": "kind: Ingress", "helm": "by helm_release.database",
	} {
		files, err := archive.ReadDir("../../../templates/" + name)
		require.NoError(t, err)
		require.Contains(t, render(t, engine.Trial{Files: files, Log: report.Discard}), want, name)
	}
}

func TestFilesFromWindowsGiveTheSameObjects(t *testing.T) {
	clean := map[string]string{
		"main.tf": lines(pod(`env = { FILE = file("run.sh"), TEMPLATE = templatefile("run.sh", {}), TEXT = local.text, VALUE = var.a }`) +
			block("manifest", `content = file("objects.yaml")`) + `variable "a" {};locals {;text = <<-END;  one;  two;END;}`),
		"run.sh":           "#!/bin/sh\necho\n",
		"terraform.tfvars": "a = <<END\nthree\nEND\n",
		"objects.yaml":     "# nothing\n---\n---\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata:\n  c: |\n    d\n    e\n",
	}
	want := render(t, engine.Trial{Files: filesOf(t, clean), Log: report.Discard})
	require.Equal(t, "one\ntwo\n", variables(t, want)["TEXT"])
	require.Len(t, objectsOf[corev1.ConfigMap](t, want, "ConfigMap"), 2)
	for _, encoding := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		windows := map[string]string{}
		for name, content := range clean {
			saved, err := encoding.NewEncoder().String(strings.ReplaceAll(content, "\n", "\r\n"))
			require.NoError(t, err)
			windows[name] = saved
		}
		got := render(t, engine.Trial{Files: filesOf(t, windows), Log: report.Discard})
		require.Equal(t, variables(t, want), variables(t, got))
		require.Equal(t, objectsOf[corev1.ConfigMap](t, want, "ConfigMap"), objectsOf[corev1.ConfigMap](t, got, "ConfigMap"))
	}
}

// variables returns those of the one pod.
func variables(t *testing.T, rendered string) map[string]string {
	secrets := objectsOf[corev1.Secret](t, rendered, "Secret")
	return secrets[len(secrets)-1].StringData
}

func TestAnyParameterStaysText(t *testing.T) {
	pieces := []string{`"`, "'", "\n", "\r\n", "\t", " ", "$(X)", "$$", "${x}", "%{if}", "\\", "---", ": ", "- ", "#", "|", "&a", "{", "null", "0x1", "ü", "🙂"}
	random := rand.New(rand.NewPCG(1, 2))
	shared := trial(t, `data "coder_parameter" "a" { name = "a" };`+pod(`env = { A = data.coder_parameter.a.value }`))
	for range 30 {
		var text strings.Builder
		for range 1 + random.IntN(8) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		t.Run("", func(t *testing.T) {
			t.Parallel()
			attempt := shared
			attempt.Parameters = map[string]string{"a": text.String()}
			require.Equal(t, text.String(), variables(t, render(t, attempt))["A"])
		})
	}
}
