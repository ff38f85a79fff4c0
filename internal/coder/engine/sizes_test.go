package engine_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// wideEnv has count variables of 100 KiB.
func wideEnv(count int) string {
	return fmt.Sprintf(`env = { for i in range(%d) : "V${i}" => format("%%102400s", "x") }`, count)
}

// configMaps is the content of a manifest in which each ConfigMap holds text.
func configMaps(count int, text string) string {
	return fmt.Sprintf(`content = join("\n---\n", [for i in range(%d) : jsonencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "c${i}" }, data = { a = %s } })])`, count, text)
}

func TestWhatNoSecretHoldsIsRefusedAtThePush(t *testing.T) {
	const existing = `existing {;namespace = "clusters";secret = "team";}`
	const ignored = `;lifecycle { ignore_changes = [content] }`
	podIn := func(cluster, body string) string {
		return block("pod", body+`;agent_id = coder_agent.main.id;image = "dev"`) + agent + block("cluster", cluster)
	}
	manifest := func(body string) string { return block("manifest", body) + block("cluster", "") }
	secret := func(size int) string {
		return manifest(fmt.Sprintf(`content = jsonencode({ apiVersion = "v1", kind = "Secret", metadata = { name = "s" }, data = { a = base64encode(format("%%%ds", "")) } })`, size))
	}
	noise := make([]byte, 560<<10)
	_, _ = rand.Read(noise)

	for name, c := range map[string]struct {
		main string
		// want is empty for a template that is valid.
		want []string
	}{
		"env within the payload":      {podIn("", wideEnv(7)), nil},
		"env beyond the payload":      {podIn("", wideEnv(8)), []string{"main.tf:2:", "Cluster API delivers", "allows 1024 KiB"}},
		"the same without a payload":  {podIn(existing, wideEnv(8)), nil},
		"env beyond its own Secret":   {podIn(existing, wideEnv(11)), []string{"main.tf:2:", "the pod's env would take 1101 KiB"}},
		"env beyond an import":        {podIn("imported {}", wideEnv(1)), []string{"main.tf:11:", "import command", "stores 64 KiB"}},
		"a patch beyond the payload":  {podIn("", `patch = jsonencode({ spec = { containers = [{ name = "dev", args = [for i in range(11) : replace(format("%102400s", ""), " ", "x")] }] } })`), []string{"main.tf:2:", "Cluster API delivers"}},
		"a manifest's largest Secret": {secret(corev1.MaxSecretSize), nil},
		"one byte more":               {secret(corev1.MaxSecretSize + 1), []string{"main.tf:2:", "Secret s would take 1025 KiB"}},
		"a ConfigMap":                 {manifest(configMaps(1, `format("%1500000s", "")`)), []string{"main.tf:2:", "ConfigMap c0"}},
		"a registry's password": {
			block("cluster", `image_pull_secret {;registry = "a";username = "b";password = format("%900000s", "");}`), []string{"main.tf:2:", "registries' credentials"},
		},
		"1.5 MB of ignored text":  {manifest(configMaps(3, `format("%500000s", "")`) + ignored), nil},
		"1.5 MB of noise":         {manifest(configMaps(2, `file("noise")`)), nil},
		"1.5 MB of ignored noise": {manifest(configMaps(2, `file("noise")`) + ignored), []string{"main.tf:1:", "ignore_changes", "at most 1024 KiB"}},
		"generated values": {
			`resource "random_string" "a" {;count = 20;length = 60000;};` + block("cluster", ""), []string{"main.tf:1:", "shorter values", "at most 1024 KiB"},
		},
		"the inventory": {
			manifest(`content = join("\n---\n", flatten([for i in range(4) : [for j in range(1000) : "{apiVersion: v1, kind: ConfigMap, metadata: {name: ${format("c%0240d", i * 1000 + j)}}}"]]))`),
			[]string{"main.tf:1:", "fewer objects", "at most 1024 KiB"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"main.tf": lines(c.main), "noise": base64.StdEncoding.EncodeToString(noise)}
			err := newEngine().Validate(t.Context(), engine.Trial{Files: filesOf(t, files), Log: report.Discard})
			if c.want == nil {
				require.NoError(t, err)
			}
			for _, want := range c.want {
				require.ErrorContains(t, err, want)
			}
		})
	}
}
