package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/cli/kubeconfig"
	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/data/snapshot"
	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// standardStream is the name of a file that stands for standard input or output.
const standardStream = "-"

// archiveFlags are those that snapshot and restore share.
type archiveFlags struct {
	login              client.Login
	file, route, image string
	choice             snapshot.Choice
	yes                bool
}

func (f *archiveFlags) options(file string) serpent.OptionSet {
	return append(serpent.OptionSet{
		{Flag: "file", FlagShorthand: "f", Required: true, Value: serpent.StringOf(&f.file), Description: file},
		{Flag: "namespace", FlagShorthand: "n", Value: serpent.StringArrayOf(&f.choice.Namespaces), Description: "Take only these namespaces."},
		{Flag: "claim", Value: serpent.StringArrayOf(&f.choice.Claims), Description: "Take the files of only these claims, each as NAME or NAMESPACE/NAME."},
		{
			Flag: "exclude", Value: serpent.StringArrayOf(&f.choice.Exclude),
			Description: "Leave out these files and folders, which a restore then neither writes nor deletes. Each is a path from a volume's root, as in go/pkg, or a name in any folder, as in node_modules or *.log.",
		},
		{Flag: "no-files", Value: serpent.BoolOf(&f.choice.NoFiles), Description: "Leave out the files of all claims."},
		{Flag: "no-objects", Value: serpent.BoolOf(&f.choice.NoObjects), Description: "Leave out all objects."},
		{Flag: "no-secrets", Value: serpent.BoolOf(&f.choice.NoSecrets), Description: "Leave out Secrets, and with them Helm's records of its releases."},
		{Flag: "yes", FlagShorthand: "y", Value: serpent.BoolOf(&f.yes), Description: "Do not ask."},
		{Flag: "image", Value: serpent.StringOf(&f.image), Description: "An image with sh, tar and gzip for the pods that copy files, if not the agent's."},
		{
			Flag: "route", Default: "auto", Value: serpent.EnumOf(&f.route, "auto", "tunnel", "direct"),
			Description: "How to reach the cluster: through `coder ssh`, or at its own address. auto uses the tunnel unless the cluster is exposed.",
		},
	}, ownLoginOptions(&f.login)...)
}

// withCluster reaches the cluster of the workspace that the command names, and calls work.
func (f *archiveFlags) withCluster(inv *serpent.Invocation, work func(context.Context, snapshot.Cluster) error) (err error) {
	switch {
	case f.choice.NoFiles && f.choice.NoObjects:
		return errors.New("--no-files and --no-objects together leave nothing; give one of them")
	case f.choice.NoFiles && len(f.choice.Claims) > 0:
		return errors.New("--claim chooses files, and --no-files leaves them all out; give one of them")
	}
	if f.choice.Exclude, err = transfer.ParsePatterns(f.choice.Exclude); err != nil {
		return fmt.Errorf("--exclude: %w", err)
	}
	api, err := f.login.Session("")
	if err != nil {
		return err
	}
	workspace, err := kubeconfig.Fetch(inv.Context(), api, inv.Args[0])
	if err != nil {
		return err
	}
	config := workspace.Config()
	if f.route == "tunnel" || f.route == "auto" && !workspace.Exposed() {
		coder, err := exec.LookPath("coder")
		if err != nil {
			return fmt.Errorf("the tunnel needs Coder's command line; install it from %s: %w", api.URL.JoinPath("install").Redacted(), err)
		}
		tunnel := &kubeconfig.Tunnel{Client: api, Workspace: workspace.ID, Coder: coder, Environ: inv.Environ.ToOS(), Log: inv.Stderr}
		hangUp, err := tunnel.Route(inv.Context(), config)
		if err != nil {
			return err
		}
		defer hangUp()
	}
	cluster := snapshot.Cluster{
		Workspace: workspace.String(), Layout: workspace.Layout(), Token: workspace.Token, Image: f.image,
		Report: toStderr(inv),
	}
	if cluster.Client, err = kube.New(config); err != nil {
		return err
	}
	return whileRunning(inv.Context(), func(ctx context.Context) error {
		// Coder may be out of reach for a moment, which says nothing about the workspace.
		now, err := api.Workspace(ctx, workspace.ID)
		if gone, ok := codersdk.AsError(err); ok && gone.StatusCode() == http.StatusGone || err == nil && now.LatestBuild.Transition != codersdk.WorkspaceTransitionStart {
			return fmt.Errorf("workspace %s was stopped meanwhile; start it, and run this command again", workspace)
		}
		return nil
	}, func(ctx context.Context) error { return work(ctx, cluster) })
}

const (
	// checkEvery is how often Coder is asked whether the workspace still runs.
	checkEvery = 2 * time.Second
	// tidyTime is how long a command may try to resume workloads and delete its pods in a workspace that is being stopped.
	tidyTime = 5 * time.Second
)

// whileRunning calls work, and ends it once check fails. The calls to a stopped workspace's cluster would be retried for minutes.
func whileRunning(ctx context.Context, check, work func(context.Context) error) error {
	working, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(working) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(checkEvery):
		}
		// After Ctrl+C the work still resumes what it has paused, so the checks go on.
		checking, stopChecking := context.WithTimeout(context.WithoutCancel(ctx), checkEvery)
		stopped := check(checking)
		stopChecking()
		if stopped == nil {
			continue
		}
		cancel()
		select {
		case err := <-done:
			if err == nil {
				return nil
			}
		case <-time.After(tidyTime):
		}
		return stopped
	}
}
