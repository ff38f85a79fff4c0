package vcluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// exportedLogin names the Secret into which the control plane writes its administrator's kubeconfig.
func exportedLogin(namespace string) kube.Key {
	return kube.Secrets.Key(namespace, "vc-"+spec.ClusterName)
}

func (c *virtual) Connect(ctx context.Context) (*cluster.Connection, error) {
	pod, err := kube.Get[corev1.Pod](ctx, c.Client, kube.Pods.Key(c.Build.Namespace, controlPlanePod))
	if err != nil {
		return nil, err
	}
	if !kube.IsReady(pod) {
		return nil, cluster.ErrNotRunning
	}
	for _, key := range c.installer().logins() {
		login, err := kube.Get[corev1.Secret](ctx, c.Client, key)
		if err != nil {
			return nil, err
		}
		if kubeconfig := kubeconfigIn(login); len(kubeconfig) > 0 {
			return c.connectWith(ctx, kubeconfig)
		}
	}
	return nil, cluster.ErrNoLogin
}

// kubeconfigIn reads the entry of Cluster API's Secret, or else that of vcluster's own. secret may be nil.
func kubeconfigIn(secret *corev1.Secret) []byte {
	if secret == nil {
		return nil
	}
	if value := secret.Data["value"]; len(value) > 0 {
		return value
	}
	return secret.Data["config"]
}

// connectWith tries once to reach a vcluster's API server.
func (c *virtual) connectWith(ctx context.Context, kubeconfig []byte) (*cluster.Connection, error) {
	credentials, err := credentialsOf(kubeconfig)
	if err != nil {
		return nil, err
	}
	c.Report.Hide(string(credentials.KeyData))
	host := c.Build.InternalHost()
	dial := kube.PortForward(c.Config, c.Build.Namespace, controlPlanePod, spec.ControlPlanePort)
	if c.Host.DialsDirectly(c.Config) {
		dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: cluster.ProbeTimeout}).DialContext(ctx, network, host+".svc:443")
		}
	}
	inner, err := cluster.Dial(ctx, &rest.Config{
		Host: "https://" + host, TLSClientConfig: credentials, Dial: dial,
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	})
	if err == nil {
		inner.Syncer = c
	}
	return inner, err
}

// credentialsOf takes the keys alone from a kubeconfig: no address, file or command.
func credentialsOf(kubeconfig []byte) (rest.TLSClientConfig, error) {
	if len(kubeconfig) == 0 {
		return rest.TLSClientConfig{}, cluster.ErrNoLogin
	}
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message may quote the file.
		return rest.TLSClientConfig{}, errors.New("the cluster's kubeconfig does not parse")
	}
	var credentials rest.TLSClientConfig
	for _, cluster := range config.Clusters {
		credentials.CAData = cluster.CertificateAuthorityData
	}
	for _, user := range config.AuthInfos {
		credentials.CertData, credentials.KeyData = user.ClientCertificateData, user.ClientKeyData
	}
	if len(credentials.CAData) == 0 || len(credentials.KeyData) == 0 {
		return credentials, errors.New("the cluster's kubeconfig holds no certificate")
	}
	return credentials, nil
}

func connectTrouble(namespace string, err error) await.Trouble {
	object := "API server of the vcluster in " + namespace
	switch text := err.Error(); {
	case errors.Is(err, cluster.ErrNoLogin):
		return await.NewTrouble(report.Blocked, object, text,
			"The operator should read the control plane's log and, if the vcluster provider is in use, check that it runs and can reach the control plane's Service.", await.Forever)
	case kube.Classify(strings.ReplaceAll(text, `\"`, `"`)).Cause == kube.NoRight:
		return await.NewTrouble(report.Permission, object, text,
			"The operator must let the provisioner forward ports, or run it in the management cluster.", await.Short)
	default:
		return await.NewTrouble(report.Unreachable, object, text,
			"The operator should check that the provisioner can reach the control plane; see --cluster-access.", await.Forever)
	}
}
