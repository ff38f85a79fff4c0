package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestExposedClusterIsReachedFromALaptop(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal().Insert(t, "workspace_cluster.main", `
expose {
  type   = "ingress"
  domain = "clusters.example.com"
}`)).Workspace(t)
	started := w.Start(t)

	ingress, err := env.Host.NetworkingV1().Ingresses(w.Namespace).Get(t.Context(), "public", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "true", ingress.Annotations["nginx.ingress.kubernetes.io/ssl-passthrough"])
	rule := ingress.Spec.Rules[0]
	require.Equal(t, w.ID+".clusters.example.com", rule.Host)
	backend := rule.HTTP.Paths[0].Backend.Service
	proxy := env.StartPassthrough(t, rule.Host, fmt.Sprintf("%s.%s:%d", backend.Name, w.Namespace, backend.Port.Number))

	printed, err := clientcmd.RESTConfigFromKubeConfig([]byte(env.Command(t, "kubeconfig", w.Name)))
	require.NoError(t, err)
	require.Equal(t, "https://"+rule.Host+":443", printed.Host)
	require.False(t, printed.Insecure)
	harness.Eventually(t, proxy.Connect(t, printed).Probe)

	const own = "# mine\napiVersion: v1\nkind: Config\ncurrent-context: work\ncontexts: [{name: work, context: {cluster: work}}]\n"
	file := filepath.Join(env.WriteFiles(t, map[string]string{"config": own}), "config")
	env.Command(t, "kubeconfig", w.Name, "--merge", "--file", file, "--context", "dev")
	merged, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(merged), "# mine")
	require.NotContains(t, string(merged), printed.BearerToken)
	require.NoError(t, proxy.Connect(t, mergedContext(t, merged, "first")).Probe(t.Context()))

	w.Stop(t)
	stopped := env.Exec(t, nil, env.Binary, "kubeconfig", w.Name)
	require.Equal(t, 1, stopped.Code)
	require.Contains(t, stopped.Stderr, "coder start")

	w.Rename(t, "renamed-"+w.Name)
	woken := w.Start(t)
	require.Equal(t, started.Metadata("workspace_cluster", "endpoint"), woken.Metadata("workspace_cluster", "endpoint"))
	harness.Eventually(t, proxy.Connect(t, mergedContext(t, merged, "second")).Probe)
	proxy.Connect(t, printed).AwaitRefusal(t)
}

// mergedContext reads the merged file as one run of kubectl does, which caches the credential by its settings.
func mergedContext(t *testing.T, file []byte, run string) *rest.Config {
	loaded, err := clientcmd.Load(file)
	require.NoError(t, err)
	require.Equal(t, "work", loaded.CurrentContext)
	config, err := clientcmd.NewDefaultClientConfig(*loaded, &clientcmd.ConfigOverrides{CurrentContext: "dev"}).ClientConfig()
	require.NoError(t, err)
	for _, variable := range env.Environ(map[string]string{"RUN": run}) {
		name, value, _ := strings.Cut(variable, "=")
		config.ExecProvider.Env = append(config.ExecProvider.Env, clientcmdapi.ExecEnvVar{Name: name, Value: value})
	}
	return config
}
