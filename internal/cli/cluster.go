package cli

import (
	"fmt"
	"os/exec"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kubeconfig"
	"github.com/coder-vcluster/provisionerd/internal/snapshot"
)

// standardStream is the name of a file that stands for standard input or output.
const standardStream = "-"

// archiveFlags are those that snapshot and restore share.
type archiveFlags struct {
	login              kubeconfig.LoginOptions
	file, route, image string
	choice             snapshot.Choice
}

func (f *archiveFlags) options(file string) serpent.OptionSet {
	return append(serpent.OptionSet{
		{Flag: "file", FlagShorthand: "f", Required: true, Value: serpent.StringOf(&f.file), Description: file},
		{Flag: "namespace", FlagShorthand: "n", Value: serpent.StringArrayOf(&f.choice.Namespaces), Description: "Take only these namespaces."},
		{Flag: "claim", Value: serpent.StringArrayOf(&f.choice.Claims), Description: "Take the files of only these claims, each as NAME or NAMESPACE/NAME."},
		{Flag: "no-files", Value: serpent.BoolOf(&f.choice.NoFiles), Description: "Leave out the files of all claims."},
		{Flag: "no-objects", Value: serpent.BoolOf(&f.choice.NoObjects), Description: "Leave out all objects."},
		{Flag: "no-secrets", Value: serpent.BoolOf(&f.choice.NoSecrets), Description: "Leave out Secrets, and with them Helm's records of its releases."},
		{Flag: "image", Value: serpent.StringOf(&f.image), Description: "An image with sh, tar and gzip for the pods that copy files, if not the agent's."},
		{
			Flag: "route", Default: "auto", Value: serpent.EnumOf(&f.route, "auto", "tunnel", "direct"),
			Description: "How to reach the cluster: through `coder ssh`, or at its own address. auto uses the tunnel unless the cluster is exposed.",
		},
	}, ownLoginOptions(&f.login)...)
}

// connect reaches the cluster of the workspace that the command names.
func (f *archiveFlags) connect(inv *serpent.Invocation) (_ snapshot.Cluster, hangUp func(), _ error) {
	login, err := kubeconfig.FindLogin(f.login, "")
	if err != nil {
		return snapshot.Cluster{}, nil, err
	}
	api, err := login.Client(f.login)
	if err != nil {
		return snapshot.Cluster{}, nil, err
	}
	workspace, err := kubeconfig.Fetch(inv.Context(), api, inv.Args[0])
	if err != nil {
		return snapshot.Cluster{}, nil, err
	}
	config, hangUp := workspace.Config(), func() {}
	if f.route == "tunnel" || f.route == "auto" && !workspace.Exposed() {
		coder, err := exec.LookPath("coder")
		if err != nil {
			return snapshot.Cluster{}, nil, fmt.Errorf("the tunnel needs Coder's command line; install it from %s: %w", api.URL.JoinPath("install").Redacted(), err)
		}
		tunnel := &kubeconfig.Tunnel{Client: api, Workspace: workspace.ID, Coder: coder, Environ: inv.Environ.ToOS(), Log: inv.Stderr}
		if hangUp, err = tunnel.Route(inv.Context(), config); err != nil {
			return snapshot.Cluster{}, nil, err
		}
	}
	cluster := snapshot.Cluster{
		Workspace: workspace.String(), Layout: workspace.Layout(), Token: workspace.Token, Image: f.image,
		Report: toStderr(inv),
	}
	if cluster.Client, err = kube.New(config); err != nil {
		hangUp()
	}
	return cluster, hangUp, err
}
