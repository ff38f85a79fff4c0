package kubeconfig

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Context is a kubeconfig that holds no token and asks a command for one, so
// that it outlasts the restarts that rotate the token.
type Context struct {
	Workspace *Workspace
	// Name names the context, and its cluster and user too.
	Name string
	// Command prints the workspace's Credential.
	Command []string
	// Tunnel is the address at which a Tunnel listens, or "" for the cluster's own.
	Tunnel string
}

// YAML returns a kubeconfig with this context alone.
func (c Context) YAML() ([]byte, error) {
	cluster := &api.Cluster{Server: c.Workspace.server, TLSServerName: c.Workspace.serverName, CertificateAuthorityData: c.Workspace.authority}
	if c.Tunnel != "" {
		cluster.Server, cluster.TLSServerName = "https://"+c.Tunnel, innerHost
	}
	return clientcmd.Write(api.Config{
		CurrentContext: c.Name,
		Contexts:       map[string]*api.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name, Namespace: c.Workspace.namespace}},
		Clusters:       map[string]*api.Cluster{c.Name: cluster},
		AuthInfos: map[string]*api.AuthInfo{c.Name: {Exec: &api.ExecConfig{
			APIVersion:      clientauth.SchemeGroupVersion.String(),
			Command:         c.Command[0],
			Args:            c.Command[1:],
			InteractiveMode: api.NeverExecInteractiveMode,
			InstallHint:     "provisionerd has moved; run `provisionerd kubeconfig --merge " + c.Workspace.String() + "` again.",
		}}},
	})
}

// Credential returns the token as an ExecCredential. It names no expiry, since
// a restart can come at any time and a client asks again when it is refused.
func (w *Workspace) Credential() ([]byte, error) {
	return json.Marshal(clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: clientauth.SchemeGroupVersion.String(), Kind: "ExecCredential"},
		Status:   &clientauth.ExecCredentialStatus{Token: w.Token},
	})
}
