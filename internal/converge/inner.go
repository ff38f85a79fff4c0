package converge

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// probeTimeout bounds one attempt to reach a workspace's API server.
const probeTimeout = 5 * time.Second

var errNoLogin = errors.New("the provider has not written the cluster's kubeconfig yet")

// innerCluster is a connection to a workspace's cluster, as its administrator.
type innerCluster struct {
	*kube.Client
	// server is how the published kubeconfig reaches the cluster.
	server clientcmdv1.Cluster
	// hangUp ends every connection. Idle ones would otherwise outlive the build.
	hangUp context.CancelFunc
}

func (c *innerCluster) close() {
	if c != nil {
		c.hangUp()
	}
}

func (w *Workspace) loginKey() kube.Key {
	return secrets.key(w.namespace, w.build.ClusterName()+"-kubeconfig")
}

// connectVirtual tries once to reach a vcluster's API server with the provider's login.
func (w *Workspace) connectVirtual(ctx context.Context, login *corev1.Secret) (*innerCluster, error) {
	credentials, err := credentialsOf(login)
	if err != nil {
		return nil, err
	}
	w.report.Hide(string(credentials.KeyData))
	host := workspace.InternalHost(w.build.WorkspaceID)
	dial := kube.PortForward(w.config, w.namespace, controlPlanePod, workspace.ControlPlanePort)
	if w.host.direct(w.config) {
		dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, network, host+".svc:443")
		}
	}
	return dialInner(ctx, &rest.Config{
		Host: "https://" + host, TLSClientConfig: credentials, Dial: dial,
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	})
}

// dialInner returns a connection to an API server that is ready.
func dialInner(ctx context.Context, config *rest.Config) (*innerCluster, error) {
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	dial := config.Dial
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(open, func() { conn.Close() })
		}
		return conn, err
	}
	kube.ShortLived(config)
	client, err := kube.New(config)
	if err == nil {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		err = client.Ready(probe)
	}
	if err != nil {
		hangUp()
		return nil, err
	}
	return &innerCluster{client, clientcmdv1.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName}, hangUp}, nil
}

// credentialsOf takes the keys alone from a kubeconfig: no address, file or command.
func credentialsOf(login *corev1.Secret) (rest.TLSClientConfig, error) {
	if login == nil || len(login.Data["value"]) == 0 {
		return rest.TLSClientConfig{}, errNoLogin
	}
	config, err := clientcmd.Load(login.Data["value"])
	if err != nil {
		// The parser's message may quote the file.
		return rest.TLSClientConfig{}, errors.New("the provider's kubeconfig does not parse")
	}
	var credentials rest.TLSClientConfig
	for _, cluster := range config.Clusters {
		credentials.CAData = cluster.CertificateAuthorityData
	}
	for _, user := range config.AuthInfos {
		credentials.CertData, credentials.KeyData = user.ClientCertificateData, user.ClientKeyData
	}
	if len(credentials.CAData) == 0 || len(credentials.KeyData) == 0 {
		return credentials, errors.New("the provider's kubeconfig holds no certificate")
	}
	return credentials, nil
}

func connectTrouble(namespace string, err error) trouble {
	object := "API server of " + vclusters.key(namespace, workspace.ClusterName).String()
	switch text := err.Error(); {
	case errors.Is(err, errNoLogin):
		return newTrouble(report.Blocked, object, text,
			"The operator should check that the provider runs and can reach the control plane's Service.", forever)
	case strings.Contains(text, "pods/portforward"):
		return newTrouble(report.Permission, object, text,
			"The operator must let the provisioner forward ports, or run it in the management cluster.", briefly)
	default:
		return newTrouble(report.Unreachable, object, text,
			"The operator should check that the provisioner can reach the control plane; see --cluster-access.", forever)
	}
}
