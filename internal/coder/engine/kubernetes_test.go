package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	me        = `data "coder_workspace" "me" {};`
	perStart  = `count = data.coder_workspace.me.start_count;`
	runsAgent = `command = ["sh", "-c", coder_agent.main.init_script];env {;name = "CODER_AGENT_TOKEN";value = coder_agent.main.token;};`
)

func k8s(kind, name, body string) string {
	return fmt.Sprintf(`resource "kubernetes_%s" %q {;metadata {;name = %[2]q;namespace = "ws";};%s;};`, kind, name, body)
}

func container(name, body string) string {
	return `container {;name = "` + name + `";image = "dev";` + body + `;};`
}

func k8sPod(name, podSpec string) string { return k8s("pod", name, `spec {;`+podSpec+`;}`) }

func k8sClaim(body, claimSpec string) string {
	return k8s("persistent_volume_claim", "home", body+`;spec {;access_modes = ["ReadWriteOnce"];resources { requests = { storage = "2Gi" } };`+claimSpec+`;}`)
}

func sharing(t *testing.T, objects ...string) *engine.Engine {
	settings := withoutCluster()
	for _, text := range objects {
		shared, err := spec.ParseShared(text)
		require.NoError(t, err)
		settings.SharedObjects = append(settings.SharedObjects, shared)
	}
	return engine.New(settings, nil)
}

func TestAPushChecksTerraformsBlocks(t *testing.T) {
	base := me + agent + block("cluster", "")
	dev := func(podSpec, body string) string {
		return base + k8sPod("dev", podSpec+";"+container("dev", runsAgent+body))
	}
	secretData := `data "kubernetes_secret" "npm" {;metadata { name = "npm" };};`
	const antiAffinity = `affinity {;pod_anti_affinity {;required_during_scheduling_ignored_during_execution { topology_key = "zone" };};}`
	for name, c := range map[string]struct {
		main   string
		shared []string
		verdict
	}{
		"plain":              {main: dev("", "")},
		"without a cluster":  {main: k8s("config_map", "a", ""), verdict: verdict{refusal: `Add the line resource "workspace_cluster" "main" {}`}},
		"an unread provider": {main: dev("", "") + `provider "kubernetes" {;host = workspace_cluster.a.endpoint;token = file("absent");exec { command = "aws" };}`},
		"an alias":           {main: dev("", "") + `provider "kubernetes" { alias = "b" }`, verdict: verdict{refusal: `alias of the provider "kubernetes"`}},
		"another type":       {main: base + k8s("node_taint", "a", ""), verdict: verdict{refusal: `Unsupported resource type "kubernetes_node_taint"`}},
		"a misspelt block":   {main: dev("", "volume_mounts {}"), verdict: verdict{refusal: `Did you mean "volume_mount"?`}},
		"a bad quantity":     {main: dev("", `resources { limits = { memory = "2 GB" } }`), verdict: verdict{refusal: `main.tf:24: Invalid limits: kubernetes_pod.dev: "2 GB" is not a Kubernetes quantity`}},
		"a bad mode":         {main: dev(`volume {;name = "a";secret { default_mode = "0999" };}`, ""), verdict: verdict{refusal: "not a file mode"}},
		"a bad user":         {main: dev(`security_context { run_as_user = "coder" }`, ""), verdict: verdict{refusal: `"coder" is not a whole number`}},
		"a mount without a volume": {
			main: dev("", `volume_mount {;name = "a";mount_path = "/a";}`), verdict: verdict{refusal: `main.tf:25: Kubernetes would refuse this: kubernetes_pod.dev: Pod dev: spec.containers[0].volumeMounts[0].name`},
		},
		"privileged":            {main: dev("", `security_context { privileged = true }`), verdict: verdict{refusal: `set pod_security = "privileged"`}},
		"anti-affinity":         {main: dev(antiAffinity, ""), verdict: verdict{warning: "add vcluster { spread = true }"}},
		"anti-affinity, spread": {main: strings.Replace(dev(antiAffinity, ""), block("cluster", ""), block("cluster", "vcluster { spread = true }"), 1)},
		"a claim with a count":  {main: base + k8sClaim(perStart, ""), verdict: verdict{warning: "each stop deletes it with its files"}},
		"a claim by a variable": {main: base + `variable "a" { default = 1 };` + k8sClaim("count = var.a", "")},
		"a claim, and on_stop":  {main: block("cluster", `on_stop = "delete"`) + k8sClaim("", ""), verdict: verdict{refusal: "would destroy the workspace's volumes"}},
		"twice the same object": {main: base + k8s("config_map", "a", "") + k8s("config_map_v1", "a", ""), verdict: verdict{refusal: "is also declared by kubernetes_config_map.a"}},
		"a value of the server's": {
			main: base + k8s("service", "a", "spec {;port { port = 80 };}") + k8s("config_map", "b", "data = { ip = kubernetes_service.a.spec[0].cluster_ip }"), verdict: verdict{refusal: "NAME.NAMESPACE.svc"},
		},
		"a Secret that nobody makes": {main: dev("", `env_from {;secret_ref { name = "npm" };}`), verdict: verdict{warning: "adding secret/ws/npm to --shared-objects"}},
		"an optional one":            {main: dev("", `env_from {;secret_ref {;name = "npm";optional = true;};}`)},
		"a shared one":               {main: dev("", `env_from {;secret_ref { name = "npm" };}`), shared: []string{"secret/coder/npm"}},
		"one of two of that name":    {main: dev("", `env_from {;secret_ref { name = "npm" };}`), shared: []string{"secret/a/npm", "secret/b/npm"}, verdict: verdict{warning: "Missing Secret"}},
		"a pull secret as a variable": {
			main: dev("", `env_from {;secret_ref { name = "login" };}`), shared: []string{"pullsecret/ws/login"}, verdict: verdict{warning: "adding secret/ws/login"},
		},
		"a missing pull secret":   {main: dev(`image_pull_secrets { name = "login" }`, ""), verdict: verdict{warning: "adding pullsecret/ws/login"}},
		"a missing account":       {main: dev(`service_account_name = "coder"`, ""), verdict: verdict{warning: "adding serviceaccount/ws/coder"}},
		"data that is not shared": {main: base + secretData, verdict: verdict{refusal: "adding secret/default/npm to --shared-objects"}},
		"data that a push leaves": {main: dev("", `env {;name = "A";value = data.kubernetes_secret.npm.data.token;}`) + secretData, shared: []string{"secret/default/npm"}},
		"data of a pull secret":   {main: base + secretData, shared: []string{"pullsecret/default/npm"}, verdict: verdict{warning: "its data is null"}},
		"a manifest as text":      {main: base + `resource "kubernetes_manifest" "a" { manifest = "kind: Pod" }`, verdict: verdict{refusal: "Use yamldecode()"}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, sharing(t, c.shared...), trial(t, c.main)) })
	}
}

func TestWhichWorkloadRunsTheAgent(t *testing.T) {
	const token, script = `env {;name = "T";value = coder_agent.main.token;}`, `command = ["sh", "-c", coder_agent.main.init_script]`
	job := func(body string) string {
		return k8s("job", "job", `spec {;template {;metadata {};spec {;`+container("main", body)+`};};}`)
	}
	for name, c := range map[string]struct{ blocks, want string }{
		"by its token":                  {k8sPod("a", container("main", token)), "a/main"},
		"by its script":                 {k8sPod("a", container("proxy", "")+container("main", script)), "a/main"},
		"with its script in a variable": {k8sPod("a", container("main", `env {;name = "S";value = coder_agent.main.init_script;}`)), "a/main"},
		"not a helper with the token":   {k8sPod("a", container("main", token)) + k8sPod("b", container("helper", token)+container("main", runsAgent)), "b/main"},
		"through a Secret": {
			k8s("secret", "s", "data = { CODER_AGENT_TOKEN = coder_agent.main.token }") + k8sPod("a", container("proxy", "")+container("main", `env_from {;secret_ref { name = "s" };}`)), "a/main",
		},
		"a Job with the script":      {job(script), "job/main"},
		"not a Job with the token":   {job(token), ""},
		"not beside a workspace_pod": {k8sPod("a", container("main", runsAgent)) + block("pod", `name = "own";agent_id = coder_agent.main.id;image = "dev"`), "own/dev"},
		"a kubernetes_manifest": {
			`resource "kubernetes_manifest" "a" {;manifest = { apiVersion = "v1", kind = "Pod", metadata = { name = "a" }, spec = { containers = [{ name = "main", image = "dev", env = [{ name = "PORT", value = 80 }], ` + script + ` }] } };};`, "a/main",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := spec.ParseObjects(render(t, trial(t, agent+block("cluster", "")+c.blocks)))
			require.NoError(t, err)
			var got []string
			for _, object := range objects {
				if object.GetKind() != "Deployment" {
					continue
				}
				for _, container := range as[appsv1.Deployment](t, object).Spec.Template.Spec.Containers {
					for _, variable := range container.Env {
						if variable.Name == spec.TokenVariable && variable.ValueFrom != nil {
							got = append(got, object.GetName()+"/"+container.Name)
						}
					}
				}
			}
			require.Equal(t, c.want, strings.Join(got, " "))
		})
	}
}

func TestAnAgentsWorkloadGetsWhatAWorkspacePodGets(t *testing.T) {
	text, err := sharing(t, "pullsecret/coder/login").Render(t.Context(), trial(t, agent+block("cluster", `proxy { https = "http://proxy:3128" };vcluster { spread = true }`)+
		k8sPod("dev", `restart_policy = "Never";runtime_class_name = "sysbox";image_pull_secrets { name = "login" };`+
			container("main", runsAgent+`env {;name = "https_proxy";value = "own";};resources { requests = { memory = "3Gi" } }`))), proto.WorkspaceTransition_START)
	require.NoError(t, err)
	pod := objectsOf[appsv1.Deployment](t, text, "Deployment")[0].Spec.Template.Spec
	require.Equal(t, corev1.RestartPolicyAlways, pod.RestartPolicy)
	require.Equal(t, "dev", pod.Hostname)
	require.Empty(t, pod.ImagePullSecrets)
	require.Contains(t, text, "name: image-pull")
	require.Contains(t, text, "kind: RuntimeClass")
	require.Contains(t, text, "podAntiAffinity")
	require.True(t, strings.HasPrefix(pod.Containers[0].Command[2], "trap "))
	require.Equal(t, "20Gi", pod.Containers[0].Resources.Limits.Memory().String())
	var variables []string
	for _, variable := range pod.Containers[0].Env {
		variables = append(variables, variable.Name+"="+strings.Split(variable.Value, ",")[0])
	}
	require.Equal(t, []string{"CODER_AGENT_TOKEN=", "https_proxy=own", "HTTPS_PROXY=", "NO_PROXY=localhost", "no_proxy=localhost"}, variables)
	require.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "ws", Name: "dev"}}, objectsOf[rbacv1.ClusterRoleBinding](t, text, "ClusterRoleBinding")[0].Subjects)
}

func TestABlockKeepsItsManagedByLabel(t *testing.T) {
	main := strings.ReplaceAll(k8sClaim("", "")+k8sPod("dev", container("main", runsAgent)), "metadata {;", `metadata {;labels = { "app.kubernetes.io/managed-by" = "coder" };`)
	text, err := sharing(t).Render(t.Context(), trial(t, agent+block("cluster", "")+main), proto.WorkspaceTransition_START)
	require.NoError(t, err)
	deployment := objectsOf[appsv1.Deployment](t, text, "Deployment")[0]
	for _, labels := range []map[string]string{deployment.Labels, deployment.Spec.Template.Labels, objectsOf[corev1.PersistentVolumeClaim](t, text, "PersistentVolumeClaim")[0].Labels} {
		require.Equal(t, "coder", labels[spec.LabelManagedBy])
		require.Contains(t, labels, spec.LabelWorkspaceID)
	}
}

func TestWhatGoesAtAStop(t *testing.T) {
	main := me + block("cluster", "") + k8sClaim("", "") + k8s("config_map", "stays", "") + k8s("config_map", "goes", perStart) + k8sPod("bare", container("main", ""))
	for transition, want := range map[proto.WorkspaceTransition][]string{
		proto.WorkspaceTransition_START: {"home", "stays", "goes", "bare"}, proto.WorkspaceTransition_STOP: {"home", "stays"},
	} {
		text, err := newEngine().Render(t.Context(), trial(t, main), transition)
		require.NoError(t, err)
		objects, err := spec.ParseObjects(text)
		require.NoError(t, err)
		var got []string
		for _, object := range objects {
			if object.GetNamespace() == "ws" {
				got = append(got, object.GetName())
			}
		}
		require.ElementsMatch(t, want, got, transition)
	}
}

func TestOneNamespaceStandsForAllInAClusterThatIsNotTheWorkspaces(t *testing.T) {
	text := render(t, trial(t, block("cluster", "imported {}")+k8s("namespace", "ws", "")+k8sClaim("", "")+
		k8s("role_binding", "a", `role_ref {;api_group = "rbac.authorization.k8s.io";kind = "Role";name = "a";};subject {;kind = "ServiceAccount";name = "a";namespace = "ws";}`)))
	require.NotRegexp(t, `(?m): ws$`, text)
	require.Equal(t, "workspace-00000000-0000-0000-0000-000000000000", objectsOf[rbacv1.RoleBinding](t, text, "RoleBinding")[0].Subjects[0].Namespace)
}

func TestTheOldIngressBecomesTodays(t *testing.T) {
	text := render(t, trial(t, block("cluster", "")+
		k8s("ingress", "a", `spec {;backend {;service_name = "a";service_port = "http";};rule {;http {;path {;backend {;service_name = "b";service_port = 80;};};};};}`)))
	ingress := objectsOf[networkingv1.Ingress](t, text, "Ingress")[0].Spec
	require.Equal(t, &networkingv1.IngressServiceBackend{Name: "a", Port: networkingv1.ServiceBackendPort{Name: "http"}}, ingress.DefaultBackend.Service)
	require.Equal(t, &networkingv1.IngressServiceBackend{Name: "b", Port: networkingv1.ServiceBackendPort{Number: 80}}, ingress.Rules[0].HTTP.Paths[0].Backend.Service)
}

func TestAPushChecksReleases(t *testing.T) {
	release := func(body string) string {
		return block("cluster", "") + `resource "helm_release" "a" {;name = "a";` + body + `;};`
	}
	const local = `chart = "${path.module}/chart";`
	for name, c := range map[string]struct {
		main string
		verdict
	}{
		"version 2":            {release(local + `set {;name = "size";value = 1;};dynamic "set" {;for_each = ["b"];content {;name = set.value;value = "c";};}`), verdict{}},
		"version 3":            {release(local + `set = [{ name = "size", value = 1 }]`), verdict{}},
		"both":                 {release(local + `set = [];set { name = "b" }`), verdict{refusal: "both as an argument and as a block"}},
		"a provider of each":   {release(local) + `provider "helm" {;kubernetes { config_path = "a" };registries = [{ url = "oci://a", username = "b", password = "c" }];}`, verdict{}},
		"against the schema":   {release(local + `values = ["size: large"]`), verdict{refusal: "The chart would refuse this"}},
		"against a template":   {release(local + `values = ["wrong: true"]`), verdict{warning: "the value wrong is not allowed"}},
		"values that are none": {release(local + `values = ["- a"]`), verdict{refusal: "Write a YAML mapping"}},
		"a comma":              {release(local + `set_sensitive = [{ name = "a", value = "one-half,other-half" }]`), verdict{refusal: `Helm cannot set "a". Check that name`}},
		"no such folder":       {release(`chart = "bitnami/redis"`), verdict{refusal: "give the repository's URL in repository"}},
		"a login in the URL":   {release(`chart = "a";repository = "https://a:b@example.com"`), verdict{refusal: "repository_password"}},
		"a bad version":        {release(`chart = "a";repository = "https://example.com";version = "newest"`), verdict{refusal: "neither a version nor a range"}},
		"out of reach":         {release(`chart = "oci://example.com/charts/a:1.0.0"`), verdict{warning: "were not checked"}},
		"a post-renderer":      {release(local + `postrender = { binary_path = "a" }`), verdict{refusal: "runs no program"}},
	} {
		t.Run(name, func(t *testing.T) {
			attempt := engine.Trial{Files: filesOf(t, map[string]string{
				"main.tf": lines(c.main), "chart/Chart.yaml": "\uFEFFapiVersion: v2\r\nname: a\r\nversion: 1.0.0\r\n",
				"chart/values.schema.json": `{"properties": {"size": {"type": "integer"}}}`,
				"chart/templates/a.yaml":   `{{ if .Values.wrong }}{{ fail "the value wrong is not allowed" }}{{ end }}`,
			})}
			c.check(t, newEngine(), attempt)
		})
	}
}
