package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

// The Secret that holds the real node's kubeconfig, as the block `existing` names it.
const (
	loginNamespace = "clusters"
	loginSecret    = "team"
)

// staticAgent is the stand-in agent for images that have no C library.
const staticAgent = "bin/e2e/agent-static"

// MainOnNode is [Main] for tests on the real node: the running one that E2E_NODE names, or else a new one.
// Pods must reach the stand-in for Coder, so the test program starts itself again in the node's network.
func MainOnNode(m interface{ Run() int }, env **Env) int {
	if instance, err := realnode.Running(os.Getenv("E2E_NODE")); err == nil && instance.Entered() {
		return Main(m, env, Options{node: instance})
	}
	err := restartOnNode(context.Background())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return exit.ExitCode()
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// restartOnNode builds the programs first, since the node's network has no route to Go's modules.
func restartOnNode(ctx context.Context) error {
	checkout, err := process.FindCheckout(ctx)
	if err != nil {
		return err
	}
	binary, err := findBinary(ctx, checkout, os.Stderr)
	if err != nil {
		return err
	}
	if _, err := process.Output(ctx, checkout.Path("e2e/cmd/agent"), []string{"CGO_ENABLED=0"}, "go", "build", "-ldflags=-w", "-o", checkout.Path(staticAgent)); err != nil {
		return err
	}
	restart := func(ctx context.Context, instance realnode.Instance) error {
		cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + instance.Network()}, os.Args...)...)
		cmd.Env = append(os.Environ(), "E2E_NODE="+string(instance), "E2E_BINARY="+binary)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := cmd.Run(); ctx.Err() == nil {
			return err
		}
		return context.Cause(ctx)
	}
	if name := os.Getenv("E2E_NODE"); name != "" {
		instance, err := realnode.Running(name)
		if err != nil {
			return err
		}
		return restart(ctx, instance)
	}
	instance := realnode.Instance(uniqueName())
	return instance.Run(ctx, checkout, os.Stderr, func(ctx context.Context) error {
		return errors.Join(restart(ctx, instance), keepLogs(ctx, instance))
	})
}

// keepLogs copies the logs of the node's programs to E2E_LOGS, if that is set.
func keepLogs(ctx context.Context, instance realnode.Instance) (err error) {
	if logs := os.Getenv("E2E_LOGS"); logs != "" {
		_, err = process.Output(context.WithoutCancel(ctx), "", nil, "cp", "-RT", instance.Path("logs"), logs)
	}
	return err
}

// joinNode makes the real node both the management cluster and the existing cluster of every workspace.
func (e *Env) joinNode(ctx context.Context, instance realnode.Instance) error {
	kubeconfig, err := os.ReadFile(instance.Kubeconfig())
	if err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	if e.Host, err = newCluster(config); err != nil {
		return err
	}
	e.Node, e.network = instance, network.Network{Client: e.Host, DialPod: network.PortForward(config, e.Host)}
	e.useCoderd(coderd.Options{})
	context.AfterFunc(ctx, e.Coderd.Close)
	objects, err := kube.Decode(fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: v1
kind: Secret
metadata: {name: %[2]s, namespace: %[1]s}
stringData: {config: %[3]q}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: given, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[4]s}
subjects: [{kind: User, name: %[5]q}]`, loginNamespace, loginSecret, kubeconfig, WorkspaceRole, DaemonUser))
	if err := errors.Join(err, e.admitDaemon(ctx), instance.AddImage(Image, realnode.Image{From: realnode.GNUImage})); err != nil {
		return err
	}
	return kube.Apply(ctx, e.Host.Dynamic, "e2e", objects...)
}

// OnNode is [Minimal] with a cluster of the kind `existing`, which is the real node, and with an image of that node.
func OnNode(t T, image string) Source {
	t.Helper()
	return Minimal().Set("image", image).
		Insert(t, "workspace_cluster.main", fmt.Sprintf("existing {\nnamespace = %q\nsecret = %q\n}", loginNamespace, loginSecret))
}

// LentNamespace is the namespace that holds the pods and volumes of a workspace of the kind `existing`.
func (w *Workspace) LentNamespace() string { return "workspace-" + w.ID }
