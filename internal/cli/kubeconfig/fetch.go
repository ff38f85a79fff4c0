// Package kubeconfig brings a workspace's kubeconfig to its owner's machine:
// it reads it from Coder, merges it into theirs, and tunnels to the cluster.
package kubeconfig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Workspace is a running workspace with what its latest build published.
type Workspace struct {
	ID          uuid.UUID
	Owner, Name string
	// Kubeconfig is the published text, which holds Token.
	Kubeconfig string
	Token      string

	server     string
	serverName string
	authority  []byte
	// namespace is set where the workspace has only that one.
	namespace string
	// agent runs inside the cluster, and is "" if none does.
	agent string
}

func (w *Workspace) String() string { return w.Owner + "/" + w.Name }

var internalHost = regexp.MustCompile(`\.coder-[0-9a-f-]{36}$`)

// Exposed tells whether the cluster has an address outside the management
// cluster. The inner one is a Service in a namespace named for the workspace, or for its spare.
func (w *Workspace) Exposed() bool {
	server, err := url.Parse(w.server)
	return err != nil || !internalHost.MatchString(server.Hostname())
}

// Fetch finds a workspace by NAME, OWNER/NAME or id.
func Fetch(ctx context.Context, client *codersdk.Client, name string) (*Workspace, error) {
	found, err := client.ResolveWorkspace(ctx, name)
	if err != nil {
		return nil, explain(err, client.URL.Redacted(), name)
	}
	w := &Workspace{ID: found.ID, Owner: found.OwnerName, Name: found.Name}
	switch status := found.LatestBuild.Status; status {
	case codersdk.WorkspaceStatusRunning:
	case codersdk.WorkspaceStatusStopped:
		return nil, fmt.Errorf("workspace %s is stopped; run `coder start %[1]s`", w)
	case codersdk.WorkspaceStatusFailed, codersdk.WorkspaceStatusCanceled:
		return nil, fmt.Errorf("the last build of workspace %s did not finish (%s); run `coder start %[1]s`", w, status)
	default:
		return nil, fmt.Errorf("workspace %s is %s, and has a kubeconfig only while it runs", w, status)
	}

	resources := found.LatestBuild.Resources
	cluster := slices.IndexFunc(resources, func(r codersdk.WorkspaceResource) bool { return r.Type == "workspace_cluster" })
	if cluster < 0 {
		return nil, fmt.Errorf("workspace %s has no cluster: its template %s has no workspace_cluster", w, found.TemplateName)
	}
	for _, item := range resources[cluster].Metadata {
		if item.Key == "kubeconfig" {
			w.Kubeconfig = item.Value
		}
	}
	if w.Kubeconfig == "" {
		return nil, fmt.Errorf("the template of workspace %s publishes no kubeconfig; use kubectl inside `coder ssh %[1]s`", w)
	}
	w.agent = innerAgent(resources)
	if err := w.parse(); err != nil {
		return nil, fmt.Errorf("the kubeconfig of workspace %s cannot be used: %w", w, err)
	}
	return w, nil
}

func innerAgent(resources []codersdk.WorkspaceResource) string {
	for _, resource := range resources {
		for _, agent := range resource.Agents {
			// An agent with a parent runs in a dev container.
			if (resource.Type == "workspace_pod" || strings.HasPrefix(resource.Type, "kubernetes_")) && !agent.ParentID.Valid {
				return agent.Name
			}
		}
	}
	return ""
}

// parse takes only the address, the authority and the token. A kubeconfig can
// also name commands and files, and those must not come from a server.
func (w *Workspace) parse() error {
	config, err := clientcmd.Load([]byte(w.Kubeconfig))
	if err != nil {
		return errors.New("it is malformed") // The parser's error may quote the token.
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return errors.New("it has no current context with a cluster and a user")
	}
	for _, user := range config.AuthInfos {
		if user.Token == "" || user.Exec != nil || user.AuthProvider != nil || user.TokenFile != "" {
			return errors.New("it logs in by other means than a token")
		}
	}
	cluster := config.Clusters[current.Cluster]
	w.namespace = current.Namespace
	w.server, w.serverName, w.authority = cluster.Server, cluster.TLSServerName, cluster.CertificateAuthorityData
	w.Token = config.AuthInfos[current.AuthInfo].Token
	return nil
}

func explain(err error, server, name string) error {
	var status int
	if answer, ok := codersdk.AsError(err); ok {
		status = answer.StatusCode()
	}
	owner, _, hasOwner := strings.Cut(name, "/")
	// Coder hides whether another's workspace exists, and answers 400 for a user that it hides.
	hidden := status == http.StatusNotFound || status == http.StatusForbidden || status == http.StatusBadRequest
	switch {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("your login to %s has expired; run `coder login %[1]s`", server)
	case status == http.StatusGone:
		return fmt.Errorf("workspace %s has been deleted", name)
	case hidden && hasOwner && owner != codersdk.Me:
		return fmt.Errorf("workspace %s does not exist, or is someone else's and not shared with you", name)
	case hidden:
		return fmt.Errorf("you have no workspace %s on %s; `coder list` shows yours", name, server)
	}
	return fmt.Errorf("ask %s for workspace %s: %w", server, name, err)
}

// Config returns how a client reaches the cluster at its published address.
func (w *Workspace) Config() *rest.Config {
	return &rest.Config{Host: w.server, BearerToken: w.Token, TLSClientConfig: rest.TLSClientConfig{CAData: w.authority, ServerName: w.serverName}}
}

// Layout returns the names in the workspace's cluster.
func (w *Workspace) Layout() spec.Layout {
	layout := spec.Layout{WorkspaceID: w.ID.String()}
	if w.namespace != "" {
		layout.Kind = spec.KindExisting
	}
	return layout
}

// Route has a config's connections go through the tunnel, with no local port. They last until hangUp, whatever becomes of ctx.
func (t *Tunnel) Route(ctx context.Context, config *rest.Config) (hangUp func(), _ error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	hangUp = func() {
		cancel()
		t.running.Wait()
	}
	config.Host, config.ServerName = "https://"+innerHost, ""
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Dial = func(context.Context, string, string) (net.Conn, error) { return t.dial(lasting) }

	defer context.AfterFunc(ctx, cancel)()
	probe, err := t.dial(lasting)
	if err != nil {
		hangUp()
		return nil, err
	}
	return hangUp, probe.Close()
}
