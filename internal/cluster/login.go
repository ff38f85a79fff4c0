package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// ErrNoLogin says that the Secret with the administrator's kubeconfig is missing or empty.
var ErrNoLogin = errors.New("the cluster's kubeconfig has not been written yet")

// ErrUnusableLogin says that the Secret's kubeconfig will never work, so that waiting is of no use.
var ErrUnusableLogin = errors.New("unusable kubeconfig")

// LoginKey names the Secret in which Cluster API expects the administrator's kubeconfig.
func (w *Workspace) LoginKey() kube.Key {
	return kube.Secrets.Key(w.Build.Namespace, w.Build.ClusterName()+"-kubeconfig")
}

// ConnectWith tries once to reach the API server that a Secret's kubeconfig names.
func (w *Workspace) ConnectWith(ctx context.Context, secret *corev1.Secret, login spec.Login) (*Connection, error) {
	if secret == nil {
		return nil, ErrNoLogin
	}
	refuse := func(reason string) (*Connection, error) {
		return nil, &report.Failure{
			Cause: report.Rejected, Object: kube.Describe("Secret", secret), Reason: reason, Err: ErrUnusableLogin,
			Remedy: "Give it a kubeconfig with an HTTPS address, that holds its certificates and a token or key itself, as `kubectl config view --minify --flatten` prints.",
		}
	}
	entry := func(key string) string { return string(secret.Data[key]) }
	text := entry(login.Key)
	if login.Key == "" {
		text = cmp.Or(entry("value"), entry("config"), entry("kubeconfig"))
	}
	file, err := clientcmd.Load([]byte(text))
	if err != nil || clientcmdapi.MinifyConfig(file) != nil {
		// The parser's message may quote the file.
		return refuse("its entry " + cmp.Or(login.Key, "value, config or kubeconfig") + " holds no kubeconfig with a current context")
	}
	if flaw := flawOf(file); flaw != "" {
		return refuse("its kubeconfig " + flaw)
	}
	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: login.Server}}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, overrides, nil).ClientConfig()
	if err != nil || len(config.KeyData) == 0 && config.BearerToken == "" {
		return refuse("its kubeconfig has no HTTPS address, or no token or key")
	}
	w.Report.Hide(string(config.KeyData), config.BearerToken)
	config.Dial = (&net.Dialer{Timeout: ProbeTimeout}).DialContext
	if config.Proxy == nil {
		// Setting this field also keeps client-go from caching a transport for each build.
		config.Proxy = http.ProxyFromEnvironment
	}
	return Dial(ctx, config)
}

// flawOf finds what would make the provisioner run a program, read its own
// files, or send a credential to whoever answers.
func flawOf(file *clientcmdapi.Config) string {
	for _, user := range file.AuthInfos {
		switch {
		case user.Exec != nil || user.AuthProvider != nil:
			return "logs in with an exec or auth plugin"
		case user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "":
			return "refers to files"
		}
	}
	for _, cluster := range file.Clusters {
		switch {
		case cluster.CertificateAuthority != "":
			return "refers to files"
		case cluster.InsecureSkipTLSVerify:
			return "switches off the verification of TLS"
		}
	}
	return ""
}
