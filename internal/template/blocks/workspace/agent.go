package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/template/blocks/coder"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file holds what every agent's pod gets, whichever block describes it.

// trustPrelude adds the template's certificates to the image's, for the
// bootstrap script, the agent and what they start. It needs no root.
const trustPrelude = `bundle=$(mktemp)
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
  if [ -r "$file" ]; then cat "$file"; break; fi
done >"$bundle"
printf '%s\n' "$WORKSPACE_CA_CERTIFICATES" >>"$bundle"
export SSL_CERT_FILE="$bundle" CURL_CA_BUNDLE="$bundle" GIT_SSL_CAINFO="$bundle" REQUESTS_CA_BUNDLE="$bundle" NODE_EXTRA_CA_CERTS="$bundle"
unset WORKSPACE_CA_CERTIFICATES
`

// signalPrelude makes Coder's bootstrap script end on SIGTERM. As a container's first
// process, a shell ignores a signal that it has no trap for, and it runs a trap only
// between commands or during wait. So the commands that take long are waited for.
// The script's own exit trap would sleep for a day. The agent replaces all this by exec.
//
// It also shortens the first pauses between the script's attempts to download the agent. The first
// attempt often fails, since the cluster's DNS and the pod's NetworkPolicy take a second or two.
// A node refuses only a few queries to a DNS Service that has no pod yet, and drops the others. So those
// attempts give a query one second instead of five, and shorter pauses would only lose more queries.
const signalPrelude = `trap 'trap - EXIT; exit 143' TERM
for tool in curl wget busybox; do
  if command -v "$tool" >/dev/null 2>&1; then eval "$tool() { coder_download $tool \"\$@\" & wait \$!; }"; fi
done
retries=20
coder_download() {
  if [ "$retries" -gt 0 ]; then export RES_OPTIONS="timeout:1 ${RES_OPTIONS:-}"; fi
  command "$@"
}
sleep() {
  if [ "$*" = 30 ] && [ "$retries" -gt 0 ]; then retries=$((retries - 1)); set -- 1; fi
  command sleep "$@" & wait $!
}
`

type agent struct {
	address, os, arch, token, script, coderURL string
	block                                      *eval.Block
}

func agentsByID(result *eval.Result) map[string]agent {
	agents := map[string]agent{}
	for _, instance := range result.Instances {
		if instance.Block.Type != "coder_agent" {
			continue
		}
		value, _ := instance.Value.UnmarkDeep()
		text := func(name string) string {
			if v := cty.UnknownAsNull(value.GetAttr(name)); !v.IsNull() {
				return v.AsString()
			}
			return ""
		}
		agents[text("id")] = agent{instance.Address, text("os"), text("arch"), text("token"), text("init_script"), coder.ProviderURL(instance.Provider), instance.Block}
	}
	return agents
}

// secretName comes from the Secret's content, so that no new pod gets an old token, however late vcluster copies it to the host.
func secretName(pod spec.Pod) string {
	return spec.LabelValue(pod.Name) + "-env-" + spec.Digest(pod.Env)
}

// clusterEnv returns the variables that every agent gets from the workspace_cluster.
func clusterEnv(cluster spec.Cluster) map[string]string {
	env := map[string]string{}
	for name, value := range map[string]string{
		"HTTP_PROXY": cluster.Proxy.HTTP, "http_proxy": cluster.Proxy.HTTP,
		"HTTPS_PROXY": cluster.Proxy.HTTPS, "https_proxy": cluster.Proxy.HTTPS,
		"WORKSPACE_CA_CERTIFICATES": cluster.CACertificates,
	} {
		if value != "" {
			env[name] = value
		}
	}
	return env
}

// literal keeps the kubelet from expanding $(NAME) and $$ in a command or value.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// prelude returns what runs before an agent's script.
func prelude(cluster spec.Cluster) string {
	if cluster.CACertificates != "" {
		return trustPrelude + signalPrelude
	}
	return signalPrelude
}

// addEnv has the agent's container take the pod's variables from its Secret, in place of any of the same name.
func addEnv(container *corev1.Container, pod spec.Pod, proxy spec.Proxy) {
	find := func(name string) int {
		return slices.IndexFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Env)) {
		variable := corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: pod.SecretName}, Key: name},
		}}
		if i := find(name); i >= 0 {
			container.Env[i] = variable
		} else {
			container.Env = append(container.Env, variable)
		}
	}
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return
	}
	hosts := literal(strings.Join(append([]string{"localhost", "127.0.0.1", ".svc", ".cluster.local"}, proxy.NoProxy...), ","))
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		if find(name) < 0 {
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: hosts + ",$(KUBERNETES_SERVICE_HOST)"})
		}
	}
}
