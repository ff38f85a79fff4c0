package helmchart

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

func TestRender(t *testing.T) {
	t.Parallel()
	object := func(kind, metadata string) string {
		return "{apiVersion: v1, kind: " + kind + ", metadata: {" + metadata + "}}"
	}
	for name, c := range map[string]struct {
		files   map[string]string
		values  string
		want    []string
		refusal string
	}{
		"values lie over the chart's, and the release and the cluster are known": {
			files: map[string]string{
				"values.yaml":         "{a: one, b: two}",
				"templates/a.yaml":    object("ConfigMap", `name: "{{ .Release.Name }}-{{ .Release.Namespace }}-{{ .Values.a }}-{{ .Values.b }}-{{ .Capabilities.KubeVersion.Minor }}"`),
				"templates/NOTES.txt": "Not: [YAML",
			},
			values: "b: three", want: []string{"ConfigMap r-ns-one-three-34"},
		},
		"roles come before their bindings, and workloads last": {
			files: map[string]string{"templates/a.yaml": object("StatefulSet", "name: a") + "\n---\n" + object("RoleBinding", "name: b"), "templates/z.yaml": object("Role", "name: c")},
			want:  []string{"Role c", "RoleBinding b", "StatefulSet a"},
		},
		"a test is left out":            {files: map[string]string{"templates/a.yaml": object("Pod", "name: a, annotations: {helm.sh/hook: test}")}},
		"another hook":                  {files: map[string]string{"templates/a.yaml": object("Job", "name: a, annotations: {helm.sh/hook: pre-install}")}, refusal: "Job a is a pre-install hook"},
		"CRDs":                          {files: map[string]string{"crds/a.yaml": object("CustomResourceDefinition", "name: a")}, refusal: "crds folder"},
		"the schema":                    {files: map[string]string{"values.schema.json": `{"additionalProperties": false}`}, values: "nonsense: 1", refusal: "nonsense"},
		"the chart's own check":         {files: map[string]string{"templates/a.yaml": `{{ fail "that was removed" }}`}, refusal: "that was removed"},
		"the provisioner's environment": {files: map[string]string{"templates/a.yaml": `{{ env "HOME" }}`}, refusal: `"env" not defined`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			objects, err := Render(t.Context(), pack(t, "1.0.0", c.files), Release{Name: "r", Namespace: "ns", Values: c.values, KubeVersion: "1.34.0"})
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			var got []string
			for _, key := range kube.KeysOf(objects) {
				got = append(got, key.String())
			}
			require.Equal(t, c.want, got)
		})
	}
}
