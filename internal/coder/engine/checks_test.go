package engine_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// verdict is what a push says. Each field is a part of the text, and empty if there is to be none.
type verdict struct{ refusal, warning string }

func (want verdict) check(t *testing.T, e *engine.Engine, attempt engine.Trial) {
	var warnings string
	attempt.Log = func(level proto.LogLevel, line string) {
		if level == proto.LogLevel_WARN && !strings.Contains(line, "charts.loft.sh could not be had") {
			warnings += line + "\n"
		}
	}
	if err := e.Validate(t.Context(), attempt); want.refusal == "" {
		require.NoError(t, err)
	} else {
		require.ErrorContains(t, err, want.refusal)
	}
	if require.Contains(t, warnings, want.warning); want.warning == "" {
		require.Empty(t, warnings)
	}
}

func openParameter(body string) string {
	return `data "coder_parameter" "p" {;name = "p";` + body + `;};`
}

const answer = "data.coder_parameter.p.value"

func patched(podSpec string) string { return pod(`patch = yamlencode({ spec = { ` + podSpec + ` } })`) }

func TestAPushChecksThePodsAndTheCluster(t *testing.T) {
	const privileged = `containers = [{ name = "dind", image = "dind", securityContext = { privileged = true } }]`
	inCluster := func(main, body string) string {
		return strings.Replace(main, block("cluster", ""), block("cluster", body), 1)
	}
	for name, c := range map[string]struct {
		main string
		verdict
	}{
		"privileged":          {patched(privileged), verdict{refusal: `main.tf:11: Kubernetes would refuse this: workspace_pod.a: Pod a: spec: the Pod Security level baseline keeps this pod from running: privileged (container "dind" must not set securityContext.privileged=true). Remove that, or set pod_security`}},
		"privileged, allowed": {inCluster(patched(privileged), `isolation { pod_security = "privileged" }`), verdict{}},
		"privileged by a parameter's default": {
			openParameter(`default = "baseline"`) + inCluster(patched(privileged), `isolation { pod_security = `+answer+` }`),
			verdict{warning: "Kubernetes would refuse this, with the parameters' defaults"},
		},
		"privileged, beside a parameter": {
			openParameter(`default = "1.34.3"`) + inCluster(patched(privileged), `vcluster { kubernetes_version = `+answer+` }`), verdict{refusal: "Pod Security"},
		},
		"privileged, with a parameter that has no default": {
			openParameter("") + forTerraform("", `security_context { privileged = true };resources { limits = { cpu = `+answer+` } }`), verdict{refusal: "Pod Security"},
		},
		"privileged in a cluster of its own": {inCluster(patched(privileged), `cluster_api { spec = "topology: {}" }`), verdict{}},
		"a mount with no volume":             {patched(`containers = [{ name = "dev", volumeMounts = [{ name = "shm", mountPath = "/dev/shm" }] }]`), verdict{refusal: `volumeMounts[0].name: the pod has no volume "shm"`}},
		"restartPolicy":                      {patched(`restartPolicy = "Never"`), verdict{refusal: "Use Always."}},
		"a decimal mode":                     {patched(`volumes = [{ name = "a", secret = { secretName = "a", defaultMode = 644 } }]`), verdict{refusal: "Write an octal mode as 0644"}},
		"a number for a string":              {patched(`containers = [{ name = "dev", args = ["a", 1] }]`), verdict{refusal: "spec.containers[0].args[1]: a string was expected, and this is a number. Put it in quotes"}},
		"an e-mail address as a label": {
			`data "coder_workspace_owner" "me" {};` + pod(`patch = yamlencode({ metadata = { labels = { owner = data.coder_workspace_owner.me.email } } })`),
			verdict{refusal: "into an annotation"},
		},
		"a name from the template's": {
			`data "coder_workspace" "me" {};` + patched(`volumes = [{ name = "${data.coder_workspace.me.template_name}-tmp", emptyDir = {} }]`), verdict{},
		},
		"a second document":     {pod(`patch = "spec: {}\n---\nspec: {}"`), verdict{warning: "patch has 2 YAML documents, and only the first is used"}},
		"memory without a unit": {pod(`limits = { memory = 4 }`), verdict{warning: `main.tf:11: Likely mistake: workspace_pod.a: Pod a: spec.containers[0].resources.limits[memory]: 4 is a number of bytes`}},
		"CPUs by the million":   {pod(`requests = { cpu = "500M" }`), verdict{warning: `"500m" with a small m`}},
		"gigabytes":             {pod(`limits = { memory = "4GB" }`), verdict{refusal: `write "4G" or "4Gi"`}},
		"an exponent":           {pod(`limits = { memory = "129e6" }`), verdict{}},
		"a vast exponent":       {pod(`limits = { memory = "1e999999999" }`), verdict{refusal: "is not a Kubernetes quantity"}},
		"an unknown resource":   {pod(`limits = { gpu = 1 }`), verdict{refusal: `such as "nvidia.com/gpu"`}},

		"an unknown entry of the quota": {block("cluster", `isolation { quota = { "request.cpu" = 1 } }`), verdict{refusal: "a quota has no such entry"}},
		"a quota below the pod":         {inCluster(pod(`limits = { memory = "8Gi" }`), `isolation { quota = { "limits.memory" = "4Gi" } }`), verdict{refusal: "the agents' pods alone take 8Gi. Raise it to 12458Mi"}},
		"a quota below the whole":       {inCluster(pod(""), `isolation { quota = { pods = 2 } }`), verdict{warning: "take about 3"}},
		"defaults that contradict": {
			block("cluster", `isolation {;default_requests = { memory = "2Gi" };default_limits = { memory = "1Gi" };}`), verdict{refusal: "above the default limit"},
		},
		"a paid store":         {block("cluster", `vcluster { values = "controlPlane: {backingStore: {etcd: {embedded: {enabled: true}}}}" }`), verdict{refusal: "open image lacks the store"}},
		"replicas on one file": {block("cluster", `vcluster { values = "controlPlane: {statefulSet: {highAvailability: {replicas: 3}}}" }`), verdict{refusal: "cannot share the default store"}},
		"a v1beta1 spec": {
			block("cluster", `cluster_api { spec = "controlPlaneRef: {apiVersion: a/v1beta1, kind: A, name: a}" }`), verdict{refusal: `Set api_version = "v1beta1"`},
		},
		"a spec's unknown field": {block("cluster", `cluster_api { spec = "topology: {release: a}" }`), verdict{warning: "topology.release: there is no such field"}},

		"a preset's unknown parameter": {openParameter(`default = 1`) + `data "coder_workspace_preset" "a" {;name = "a";parameters = { q = 1 };}`, verdict{warning: `no parameter "q"`}},
		"an old provider's result":     {`data "coder_workspace" "me" {};locals { a = data.coder_workspace.me.owner }`, verdict{refusal: "pins is not used here. Use data.coder_workspace_owner.me.name"}},
		"an old provider's argument":   {`resource "coder_agent" "a" {;os = "linux";arch = "amd64";login_before_ready = true;}`, verdict{refusal: "Use startup_script_behavior"}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, newEngine(), trial(t, c.main)) })
	}
}

func TestAPushChecksManifestsAtTheirOwnLines(t *testing.T) {
	const (
		configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
		web       = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {a: b}}\n  template:\n    metadata: {labels: {a: b}}\n    spec:\n      containers:\n      - name: web\n        image: web\n"
		cronJob   = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: a}\n"
		existing  = `existing {;namespace = "clusters";secret = "a";}`
	)
	for name, c := range map[string]struct {
		cluster, text string
		verdict
	}{
		"a boolean for a string":   {"", configMap + "data:\n  debug: yes\n", verdict{refusal: "m.yaml:6: Kubernetes would refuse this: workspace_manifest.a: ConfigMap a: data.debug: a string was expected, and this is a boolean"}},
		"in a later document":      {"", configMap + "---\n" + web + "        ports:\n        - containerPort: 80\n        - containerPort: \"81\"\n", verdict{refusal: "m.yaml:19:"}},
		"an unknown field":         {"", web + "        environ: {a: b}\n", verdict{refusal: "m.yaml:12: Kubernetes would refuse this: workspace_manifest.a: Deployment web: spec.template.spec.containers[0].environ: there is no such field"}},
		"in a newer cluster":       {existing, web + "        future: true\n", verdict{warning: "unless the cluster is newer"}},
		"a quantity":               {"", web + "        resources: {limits: {memory: 4GB}}\n", verdict{refusal: `write "4G" or "4Gi"`}},
		"a vast quantity":          {"", web + "        resources: {limits: {cpu: \"1e999999999\"}}\n", verdict{warning: "no node has"}},
		"capitals in a name":       {"", strings.Replace(configMap, "name: a", "name: MyApp", 1), verdict{refusal: "m.yaml:4:"}},
		"a role's name":            {"", "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: 'My:role'}\n", verdict{}},
		"a removed version":        {"", cronJob, verdict{refusal: "since 1.25. Use apiVersion batch/v1 and kind CronJob"}},
		"in a cluster of any age":  {existing, cronJob, verdict{warning: "since 1.25"}},
		"a forgotten version":      {"", "apiVersion: autoscaling/v2beta2\nkind: HorizontalPodAutoscaler\nmetadata: {name: a}\n", verdict{refusal: "Use apiVersion autoscaling/v2"}},
		"a kind's capitals":        {"", strings.Replace(configMap, "ConfigMap", "Configmap", 1), verdict{refusal: "Use apiVersion v1 and kind ConfigMap"}},
		"a custom resource":        {"", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nspec: {any: thing}\n", verdict{}},
		"plain text as data":       {"", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {a: 'no base64'}\n", verdict{refusal: "stringData"}},
		"a privileged workload":    {"", web + "        securityContext: {privileged: true}\n", verdict{warning: "Pod Security"}},
		"a Helm hook":              {"", configMap + "  annotations: {helm.sh/hook: pre-delete}\n", verdict{warning: "helm_release"}},
		"a missing namespace":      {"", configMap + "  namespace: apps\n", verdict{warning: `m.yaml:5: Likely mistake: workspace_manifest.a: ConfigMap apps/a: metadata.namespace: no manifest's content makes the namespace "apps"`}},
		"a namespace that is made": {"", configMap + "  namespace: apps\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: apps}}\n", verdict{}},
		"out of a shared cluster":  {existing, "{apiVersion: v1, kind: Namespace, metadata: {name: apps}}\n", verdict{refusal: "cannot leave the workspace's own"}},
		"a load balancer":          {"", "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {type: LoadBalancer, ports: [{port: 80}]}\n", verdict{warning: "allows no LoadBalancer Service"}},
		"one that is allowed": {
			`isolation { quota = { "services.nodeports" = 1 } }`, "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {type: NodePort, ports: [{port: 80}]}\n", verdict{},
		},
		"for the owner to apply": {"imported {}", configMap + "data: {debug: yes}\n", verdict{warning: "a string was expected"}},
	} {
		t.Run(name, func(t *testing.T) {
			main := lines(block("cluster", c.cluster) + block("manifest", `content = file("m.yaml")`))
			c.check(t, newEngine(), engine.Trial{Files: filesOf(t, map[string]string{"main.tf": main, "m.yaml": c.text})})
		})
	}
	heredoc := block("cluster", "") + block("manifest", "content = <<-END;"+configMap+"data: {debug: yes};END")
	verdict{refusal: "main.tf:10:"}.check(t, newEngine(), trial(t, heredoc))
}

func TestAFindingInASensitiveTextQuotesNothing(t *testing.T) {
	const head = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	for _, text := range []string{
		head + "  labels: {a: hunter2@}", head + "hunter2: 1", head + "spec: {restartPolicy: hunter2}", head + "spec: {containers: [{name: hunter2!}]}",
		head + "spec: {containers: [{resources: {limits: {cpu: hunter2}}}]}", head + "spec: {activeDeadlineSeconds: 73914650.5}",
	} {
		err := newEngine().Validate(t.Context(), trial(t, sensitiveText(text)+block("cluster", "")+block("manifest", "content = local.text")))
		require.ErrorContains(t, err, "Kubernetes would refuse this")
		require.NotRegexp(t, "hunter2|73914650", err.Error())
	}
}

func TestAParameterWithNoDefaultMayFeedAnyArgument(t *testing.T) {
	cluster := block("cluster", "")
	for _, main := range []string{
		agent + cluster + block("pod", `agent_id = coder_agent.main.id;image = P`),
		pod(`limits = { memory = "${P}Gi" }`), pod(`limits = { memory = "${P * 2}Gi" }`), pod(`cluster_admin = P`), pod(`name = P`), pod(`env = jsondecode(P)`),
		patched(`volumes = [{ name = P, emptyDir = {} }]`), patched(`nodeSelector = { (P) = "a" }`),
		cluster + block("volume", `name = P;size = P;storage_class = P;access_mode = P`),
		cluster + block("manifest", `git { url = "https://example.com/${P}" }`), cluster + block("manifest", `content = P`), cluster + block("manifest", `content = "";target = P;namespace = P`),
		cluster + block("manifest", `content = yamlencode({ apiVersion = "v1", kind = "Secret", metadata = { name = "${P}-a" } })`),
		block("cluster", `on_stop = P;publish_kubeconfig = P;registry_mirror = P;management_cluster = P`),
		block("cluster", `vcluster {;kubernetes_version = "1.${P}.0";values = P;chart { version = P };}`),
		block("cluster", `expose {;type = P;domain = P;port = P;}`),
		block("cluster", `isolation {;pod_security = P;quota = { pods = P };default_limits = { memory = P };allow_cidrs = [P];}`),
		block("cluster", `timeouts { start = P }`), block("cluster", `cluster_api { spec = P }`), block("cluster", `existing {;namespace = P;secret = P;}`),
	} {
		t.Run(main, func(t *testing.T) {
			verdict{}.check(t, newEngine(), trial(t, openParameter("")+regexp.MustCompile(`\bP\b`).ReplaceAllLiteralString(main, answer)))
		})
	}
	// It hides no mistake elsewhere.
	verdict{refusal: "Use Always."}.check(t, newEngine(), trial(t, openParameter("")+pod(`cluster_admin = `+answer+`;patch = "spec: {restartPolicy: Never}"`)))
}

func TestAPushHoldsValuesAgainstTheChart(t *testing.T) {
	dir := t.TempDir()
	_, err := chartutil.Save(&chart.Chart{
		Metadata:  &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "vcluster", Version: "0.36.1"},
		Schema:    []byte(`{"properties": {"syncer": false}}`),
		Templates: []*common.File{{Name: "templates/a.yaml", Data: []byte(`{{ if .Values.many }}{{ fail "one replica is all" }}{{ end }}`)}},
	}, dir)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "entries: {vcluster: [{version: 0.36.1, urls: [vcluster-0.36.1.tgz]}]}")
	})
	repository := httptest.NewServer(mux)
	defer repository.Close()

	settings := engine.DefaultSettings()
	settings.ChartCache = t.TempDir()
	for body, want := range map[string]verdict{
		`values = "sync: {}";chart { repo = "URL" }`:        {},
		`values = "syncer: {}";chart { repo = "URL" }`:      {refusal: "main.tf:7: The chart would refuse this"},
		`values = "many: true";chart { repo = "URL" }`:      {refusal: "one replica is all"},
		`values = "many: true";chart { repo = "URL/gone" }`: {warning: "were not checked"},
	} {
		main := openParameter(`default = "1.34.3"`) + block("cluster", "vcluster {;"+strings.Replace(body, "URL", repository.URL, 1)+";kubernetes_version = "+answer+";}")
		t.Run(body, func(t *testing.T) { want.check(t, engine.New(settings, nil), trial(t, main)) })
	}
}

func TestRenderShowsTheNamespaceThatAnObjectGets(t *testing.T) {
	rendered := render(t, trial(t, block("cluster", "")+block("manifest",
		`namespace = "apps";content = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: apps}}"`)))
	require.Equal(t, "apps", objectsOf[corev1.ConfigMap](t, rendered, "ConfigMap")[0].Namespace)
	for _, namespace := range objectsOf[corev1.Namespace](t, rendered, "Namespace") {
		require.Empty(t, namespace.Namespace)
	}
}
