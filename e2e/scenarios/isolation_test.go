package scenarios

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const echoing = `
data "coder_parameter" "text" {
  name    = "text"
  default = ""
  mutable = true
}`

func TestWorkspacesShareNothing(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal().With("parameter.tf", echoing).
		Insert(t, "workspace_pod.dev", `env = { TEXT = data.coder_parameter.text.value, X = "expanded" }`))
	a, b := template.Workspace(t), template.Workspace(t)
	texts := map[*harness.Workspace]string{
		a: "it's \"quoted\" $(X) $$(X) ${x} `id` \\n %{if} é\nsecond line\n",
		b: "---\nkind: Pod\n- {a: [b]} # &anchor *alias !!binary\n\t: |",
	}
	jobs := map[*harness.Workspace]*harness.Job{}
	for w, text := range texts {
		jobs[w] = w.Begin(t, harness.Start, harness.Parameter("text", text))
	}
	clusters := map[*harness.Workspace]*harness.Cluster{}
	for w, text := range texts {
		clusters[w] = env.Connect(t, jobs[w].Succeed(t).Kubeconfig())
		require.Equal(t, base64.StdEncoding.EncodeToString([]byte(text)), w.Run(t, `printf %s "$TEXT" | base64 | tr -d '\n'`))
	}

	for name, target := range map[string]*rest.Config{"another workspace": clusters[b].Config, "the host": env.Host.Config} {
		config := rest.AnonymousClientConfig(target)
		config.BearerToken = clusters[a].Config.BearerToken
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
		require.True(t, apierrors.IsUnauthorized(err), "%s answered: %v", name, err)
	}

	t.Run("a privileged pod never reaches the host", func(t *testing.T) { checkPrivilegedPod(t, a, clusters[a]) })
	t.Run("a pod shows the limit that it gets", func(t *testing.T) { checkDefaultLimits(t, clusters[a]) })
	t.Run("the namespace is confined", func(t *testing.T) { checkConfinement(t, a) })
}

func checkPrivilegedPod(t *testing.T, w *harness.Workspace, cluster *harness.Cluster) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "privileged"}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "c", Image: "none.invalid/none", SecurityContext: &corev1.SecurityContext{Privileged: new(true)}}},
	}}
	_, err := cluster.CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
	require.ErrorContains(t, err, "must not set securityContext.privileged")
	// The owner can lift that check for a moment, and the host's not at all.
	_, err = env.Host.CoreV1().Pods(w.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	require.ErrorContains(t, err, "must not set securityContext.privileged")
}

func checkDefaultLimits(t *testing.T, cluster *harness.Cluster) {
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	var pod corev1.Pod
	for i, stated := range []corev1.ResourceRequirements{{}, {Requests: memory("100Mi")}, {Requests: memory("2Gi")}, {Limits: memory("3Gi")}} {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "c" + strconv.Itoa(i), Image: "none.invalid/none", Resources: stated})
	}
	pod.Name = "limited"
	harness.Eventually(t, func(ctx context.Context) error {
		admitted, err := cluster.CoreV1().Pods("default").Create(ctx, &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		var got string
		for _, container := range admitted.Spec.Containers {
			got += container.Resources.Requests.Memory().String() + "-" + container.Resources.Limits.Memory().String() + " "
		}
		if got != "64Mi-1Gi 100Mi-1Gi 2Gi-2Gi 3Gi-3Gi " {
			return errors.New("the containers have " + got)
		}
		return nil
	})
}

func checkConfinement(t *testing.T, w *harness.Workspace) {
	namespace, err := env.Host.CoreV1().Namespaces().Get(t.Context(), w.Namespace, metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "baseline", namespace.Labels["pod-security.kubernetes.io/enforce"])
	for _, kind := range []string{"resourcequotas", "limitranges"} {
		require.Len(t, w.Objects(t, corev1.SchemeGroupVersion.WithResource(kind)), 1)
	}
	require.Len(t, w.Objects(t, networkingv1.SchemeGroupVersion.WithResource("networkpolicies")), 2)

	var versions metav1.APIVersions
	require.NoError(t, env.Host.Discovery().RESTClient().Get().AbsPath("/api").Do(t.Context()).Into(&versions))
	_, port, err := net.SplitHostPort(versions.ServerAddressByClientCIDRs[0].ServerAddress)
	require.NoError(t, err)
	policy, err := env.Host.NetworkingV1().NetworkPolicies(w.Namespace).Get(t.Context(), "control-plane", metav1.GetOptions{})
	require.NoError(t, err)
	var open []string
	for _, rule := range policy.Spec.Egress {
		for _, allowed := range rule.Ports {
			open = append(open, allowed.Port.String())
		}
	}
	require.Contains(t, open, port, "the control plane reaches the host's API server")

	for _, pod := range env.Host.Pods(t, w.Namespace) {
		if pod.Name == "workspace-0" {
			require.Contains(t, pod.Spec.Containers[0].Image, "vcluster-oss")
		}
	}
}

func TestPlantedSecretsStayInSecrets(t *testing.T) {
	t.Parallel()
	const planted = "planted-Zq81-secret"
	source := harness.Minimal().Set("password", planted).With("secrets.tf", `
variable "password" {
  sensitive = true
}
data "coder_workspace_owner" "me" {}
resource "random_password" "database" {
  length  = 24
  special = false
}`).Insert(t, "workspace_cluster.main", `
image_pull_secret {
  registry = "registry.invalid"
  username = "robot"
  password = var.password
}`).Insert(t, "workspace_pod.dev", `
env = { PASSWORD = var.password, GENERATED = random_password.database.result, SESSION = data.coder_workspace_owner.me.session_token }`)
	template := env.Push(t, source)
	w := template.Workspace(t)
	started := w.Start(t)
	secrets := strings.Fields(w.Run(t, "echo $PASSWORD $GENERATED $SESSION $CODER_AGENT_TOKEN"))
	require.Len(t, secrets, 4)
	secrets = append(secrets, env.Connect(t, started.Kubeconfig()).Config.BearerToken)

	innerMaps, err := w.Inner(t).CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	values, pods := w.HelmValues(t), w.AgentPods(t)
	require.Contains(t, values, "controlPlane")
	require.NotEmpty(t, innerMaps.Items)
	require.NotEmpty(t, pods)
	objects, err := json.Marshal([]any{innerMaps, values, w.Objects(t, corev1.SchemeGroupVersion.WithResource("configmaps")), pods})
	require.NoError(t, err)

	// The API server quotes the Service's address, which a function made from the secret.
	template.Push(t, source.With("refused.tf", `
resource "workspace_manifest" "refused" {
  content = yamlencode({ apiVersion = "v1", kind = "Service", metadata = { name = "refused" }, spec = { clusterIP = upper(var.password), ports = [{ port = 80 }] } })
}`))
	refused := w.Start(t, harness.Update)
	trouble := refused.Metadata("workspace_cluster", "trouble").Value
	require.Contains(t, trouble, "Service default/refused")
	require.Contains(t, refused.Told(), "(sensitive)")

	template.Push(t, source)
	w.Stop(t)
	w.Start(t, harness.Update)
	require.Equal(t, secrets[1], w.Run(t, "echo $GENERATED"), "a generated password lasts")

	seen := template.Import.Told() + started.Told() + string(started.State) + refused.Told() + trouble + string(refused.State) + string(objects)
	if env.Daemon != nil {
		seen += env.Daemon.Output()
	}
	for _, secret := range append(secrets, strings.ToUpper(planted)) {
		require.NotContains(t, seen, secret)
		require.NotContains(t, seen, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
}
