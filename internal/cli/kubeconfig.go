package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/serpent"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/internal/cli/kubeconfig"
	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

type kubeconfigFlags struct {
	login             client.Login
	merge, tunnel     bool
	port              int64
	file, contextName string
	credentialFor     string
}

func kubeconfigCommand() *serpent.Command {
	var f kubeconfigFlags
	return &serpent.Command{
		Use:   "kubeconfig WORKSPACE",
		Short: "Print a workspace's kubeconfig, or merge it into yours.",
		Long: "The workspace is NAME or OWNER/NAME. This uses your `coder login`, or CODER_URL and CODER_SESSION_TOKEN. " +
			"A printed kubeconfig works until the workspace's next build; a merged one keeps working.",
		Middleware: takesArgs(1),
		Handler:    f.run,
		Options: append(serpent.OptionSet{
			{Flag: "merge", Value: serpent.BoolOf(&f.merge), Description: "Add a context to your kubeconfig, in place of printing one."},
			{Flag: "tunnel", Value: serpent.BoolOf(&f.tunnel), Description: "Reach the cluster through `coder ssh`, until interrupted."},
			{Flag: "port", Value: serpent.Int64Of(&f.port), Description: "The tunnel's port on 127.0.0.1. By default each workspace has its own."},
			{Flag: "file", Value: serpent.StringOf(&f.file), Description: "The kubeconfig to merge into. By default the one that kubectl changes."},
			{Flag: "context", Value: serpent.StringOf(&f.contextName), Description: "The context's name. By default coder/OWNER/NAME."},
			{Flag: "credential", Hidden: true, Value: serpent.StringOf(&f.credentialFor), Description: "Print an ExecCredential from this Coder server, for kubectl."},
		}, ownLoginOptions(&f.login)...),
	}
}

func (f *kubeconfigFlags) run(inv *serpent.Invocation) error {
	switch {
	case f.port != 0 && !f.tunnel:
		return errors.New("--port needs --tunnel")
	case f.port < 0 || f.port > math.MaxUint16:
		return fmt.Errorf("--port is %d, and must be between 1 and %d", f.port, math.MaxUint16)
	case f.file != "" && !f.merge:
		return errors.New("--file needs --merge")
	case f.contextName != "" && !f.merge && !f.tunnel:
		return errors.New("--context needs --merge or --tunnel")
	}
	api, err := f.login.Session(f.credentialFor)
	if err != nil {
		return err
	}
	workspace, err := kubeconfig.Fetch(inv.Context(), api, inv.Args[0])
	if err != nil {
		return err
	}

	switch {
	case f.credentialFor != "":
		credential, err := workspace.Credential()
		if err == nil {
			_, err = inv.Stdout.Write(credential)
		}
		return err
	case f.tunnel:
		return f.serveTunnel(inv, api, workspace)
	case !workspace.Exposed():
		fmt.Fprintf(inv.Stderr, "The cluster of %s is not exposed, so its address resolves only inside the management cluster. "+
			"From anywhere else, add --tunnel.\n", workspace)
	}
	if f.merge {
		return f.deliver(inv, api, workspace, "")
	}
	_, err = io.WriteString(inv.Stdout, workspace.Kubeconfig)
	return err
}

func (f *kubeconfigFlags) serveTunnel(inv *serpent.Invocation, api *codersdk.Client, workspace *kubeconfig.Workspace) error {
	coder, err := exec.LookPath("coder")
	if err != nil {
		return fmt.Errorf("--tunnel needs Coder's command line; install it from %s: %w", api.URL.JoinPath("install").Redacted(), err)
	}
	address := "127.0.0.1:" + strconv.Itoa(cmp.Or(int(f.port), workspace.TunnelPort()))
	listener, err := new(net.ListenConfig).Listen(inv.Context(), "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; if no tunnel to this workspace is open already, choose another --port", err)
	}
	tunnel := kubeconfig.Tunnel{Client: api, Workspace: workspace.ID, Coder: coder, Environ: inv.Environ.ToOS(), Log: inv.Stderr}
	return tunnel.Serve(inv.Context(), listener, func() error {
		if err := f.deliver(inv, api, workspace, address); err != nil {
			return err
		}
		fmt.Fprintf(inv.Stderr, "The tunnel to %s is open at %s. Ctrl+C closes it.\n", workspace, address)
		return nil
	})
}

// deliver prints or merges a context that asks this command for its token.
func (f *kubeconfigFlags) deliver(inv *serpent.Invocation, api *codersdk.Client, workspace *kubeconfig.Workspace, tunnel string) error {
	self, err := lastingPath()
	if err != nil {
		return err
	}
	entry := kubeconfig.Context{
		Workspace: workspace,
		Name:      cmp.Or(f.contextName, "coder/"+workspace.String()),
		// The id outlasts a rename, and is never another workspace's.
		Command: []string{self, "kubeconfig", kubeconfig.CredentialFlag, api.URL.String(), workspace.ID.String()},
		Tunnel:  tunnel,
	}
	if f.login.ConfigDir != "" {
		dir, err := filepath.Abs(f.login.ConfigDir)
		if err != nil {
			return err
		}
		entry.Command = append(entry.Command, "--global-config", dir)
	}
	if !f.merge {
		text, err := entry.YAML()
		if err == nil {
			_, err = inv.Stdout.Write(text)
		}
		return err
	}
	file, err := entry.Merge(inv.Context(), f.file, clientcmd.NewDefaultClientConfigLoadingRules().GetLoadingPrecedence())
	if err != nil {
		return err
	}
	fmt.Fprintf(inv.Stderr, "Merged into %s. Try: kubectl --context %s get namespaces\n", file, entry.Name)
	return nil
}

// lastingPath prefers this program's place on PATH, which a package manager
// keeps across upgrades, to the versioned file that it may link to.
func lastingPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	onPath, _ := exec.LookPath("provisionerd")
	own, _ := os.Stat(self)
	if found, err := os.Stat(onPath); err == nil && filepath.IsAbs(onPath) && os.SameFile(own, found) {
		return onPath, nil
	}
	return self, nil
}
