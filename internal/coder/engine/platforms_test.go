package engine_test

import (
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
	"github.com/coder-vcluster/provisionerd/templates"
)

func TestAnAgentStaysOnANodeOfItsArchitecture(t *testing.T) {
	template := func(cluster string) corev1.PodTemplateSpec {
		main := strings.NewReplacer(block("cluster", ""), block("cluster", cluster), "amd64", "arm64").Replace(pod(""))
		return objectsOf[appsv1.Deployment](t, render(t, trial(t, main)), "Deployment")[0].Spec.Template
	}
	require.Equal(t, map[string]string{corev1.LabelArchStable: "arm64"}, template("").Spec.NodeSelector)
	require.Subset(t, template("").Annotations, spec.StayAnnotations())
	require.NotContains(t, template("evictable = true").Annotations, "karpenter.sh/do-not-disrupt")
}

// forTerraform returns a template with the one line, whose agent's container has some more arguments.
func forTerraform(cluster, container string) string {
	return agent + block("cluster", cluster) + `resource "kubernetes_pod" "p" {;metadata { name = "p" };spec {;container {;name = "c";image = "i";` +
		`command = ["sh", "-c", coder_agent.main.init_script];env {;name = "CODER_AGENT_TOKEN";value = coder_agent.main.token;};` + container + `;};};};`
}

func TestAPushNamesWhatAPodNoLongerReaches(t *testing.T) {
	env := func(value string) string { return `env {;name = "A";value = "` + value + `";}` }
	const (
		role     = `resource "kubernetes_service_account" "s" {;metadata {;name = "s";annotations = { "eks.amazonaws.com/role-arn" = "arn:dev" };};};`
		withRole = `vcluster { values = yamlencode({ controlPlane = { advanced = { workloadServiceAccount = { name = "workspace", annotations = { "eks.amazonaws.com/role-arn" = "arn:dev" } } } } }) }`
		names    = `vcluster { values = yamlencode({ networking = { advanced = { fallbackHostCluster = true } } }) }`
	)
	for name, c := range map[string]struct {
		main string
		verdict
	}{
		"a private address":        {forTerraform("", env("postgres://10.2.3.4:5432")), verdict{warning: `isolation { allow_cidrs = ["10.2.3.4/32"] }`}},
		"the same, opened":         {forTerraform(`isolation { allow_cidrs = ["10.2.3.4/32"] }`, env("10.2.3.4")), verdict{}},
		"a range, and a version":   {forTerraform("", env("10.0.0.0/8,v10.1.2.3,10.1.2.3.4,8.8.8.8")), verdict{}},
		"the host's Service":       {forTerraform("", env("http://cache.tools.svc.cluster.local")), verdict{warning: `isolation { allow_namespaces = ["tools"] } and ` + names}},
		"the same, reached":        {forTerraform(`isolation { allow_namespaces = ["tools"] };`+names, env("cache.tools.svc")), verdict{}},
		"the cluster's API server": {forTerraform("", env("https://kubernetes.default.svc")), verdict{}},
		"a cloud role":             {forTerraform("", "") + role, verdict{warning: withRole + " The role must then trust the subject system:serviceaccount:coder-*:workspace."}},
		"the same, given":          {forTerraform(withRole, "") + role, verdict{}},
		"a repeated variable":      {forTerraform("", env("1")+";"+env("2")), verdict{}},
		"a protocol in lower case": {forTerraform("", `port {;container_port = 80;protocol = "tcp";}`), verdict{refusal: "TCP"}},
		"a version of k3s":         {block("cluster", `vcluster { kubernetes_version = "1.33.4+k3s1" }`), verdict{refusal: "1.33.4"}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, newEngine(), trial(t, c.main)) })
	}
}

func TestAPushSaysWhatTheOneLineChanges(t *testing.T) {
	said := func(main string) (log string) {
		attempt := trial(t, main)
		attempt.Log = func(_ proto.LogLevel, line string) { log += line + "\n" }
		require.NoError(t, newEngine().Validate(t.Context(), attempt))
		return log
	}
	require.Contains(t, said(forTerraform("", "")), "A quota and default limits apply. To undo: isolation { resource_quota = false }")
	require.NotContains(t, said(forTerraform("isolation { resource_quota = false }", "")), "A quota")
	require.NotContains(t, said(pod("")), "To undo")
}

func withChart(t *testing.T, object, release string) engine.Trial {
	attempt := trial(t, pod("")+`resource "helm_release" "r" {;name = "r";chart = "./chart";`+release+`;}`)
	require.NoError(t, attempt.Files.WriteFile("chart/Chart.yaml", []byte("apiVersion: v2\nname: c\nversion: 1.0.0\n"), 0o644))
	require.NoError(t, attempt.Files.WriteFile("chart/templates/o.yaml", []byte(object), 0o644))
	return attempt
}

func TestAChartsObjectsAreCheckedAndListed(t *testing.T) {
	podWith := func(container string) string {
		return "apiVersion: v1\nkind: Pod\nmetadata: {name: '{{ .Release.Name }}'}\nspec: {containers: [{name: c, image: from-chart" + container + "}]}"
	}
	verdict{refusal: "imagePullPolicyy"}.check(t, newEngine(), withChart(t, podWith(", imagePullPolicyy: Always"), ""))
	verdict{refusal: "TCP"}.check(t, newEngine(), withChart(t, podWith(", ports: [{containerPort: 80, protocol: tcp}]"), ""))
	verdict{warning: "Pod Security"}.check(t, newEngine(), withChart(t, podWith(", securityContext: {privileged: true}"), ""))
	verdict{refusal: "Invalid set"}.check(t, newEngine(), withChart(t, podWith(""), `set = [{ name = "a[x]", value = "1" }]`))
	require.Equal(t, "r", objectsOf[corev1.Pod](t, render(t, withChart(t, podWith(""), "")), "Pod")[0].Name)
}

// GKE Autopilot evicts a container that writes more than it has requested, which by default is 1 GiB.
func TestTheDefaultTemplateRequestsEphemeralStorage(t *testing.T) {
	files, err := archive.ReadFS(templates.Default())
	require.NoError(t, err)
	agent := objectsOf[appsv1.Deployment](t, render(t, engine.Trial{Files: files, Log: report.Discard}), "Deployment")[0]
	require.Equal(t, "4Gi", agent.Spec.Template.Spec.Containers[0].Resources.Requests.StorageEphemeral().String())
}

func TestTheSyncerMayAlwaysResizePods(t *testing.T) {
	require.Contains(t, render(t, trial(t, pod(""))), "pods/resize")
}

func TestAnImagesListNeedsEveryChart(t *testing.T) {
	attempt := withChart(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {initContainers: [{name: i, image: first}], containers: [{name: c, image: dev}]}", "")
	_, err := newEngine().Images(t.Context(), attempt)
	require.ErrorContains(t, err, "get the chart vcluster")

	subject, err := newEngine().SmokeSubject(t.Context(), attempt)
	require.NoError(t, err)
	require.Equal(t, []string{"dev", "docker.io/coredns/coredns:1.12.1", "first", "mirror.gcr.io/library/alpine:3.20"}, subject.Images)
}

func TestAReleaseMayLeaveItsVersionNull(t *testing.T) {
	for _, version := range []string{"", "version = null", `version = path.module == "" ? "1.0.0" : null`} {
		verdict{}.check(t, newEngine(), withChart(t, "", version))
	}
}
