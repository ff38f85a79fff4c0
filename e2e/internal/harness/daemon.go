package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// The daemons' identity in the sandbox, and the role that they give themselves in each workspace's namespace.
const (
	DaemonUser    = "system:serviceaccount:" + metav1.NamespaceDefault + ":" + daemonAccount
	WorkspaceRole = daemonAccount + "-workspace"

	daemonAccount = "provisionerd"
	connected     = "successfully connected to coderd"
)

// DaemonOptions change how a daemon is started.
type DaemonOptions struct {
	// Args follow `provisionerd start`.
	Args []string
	// Env is laid over Environ. An empty value unsets a variable.
	Env map[string]string
}

// Daemon is a running `provisionerd start`.
type Daemon struct{ *process.Process }

// Environ returns the whole environment of a provisionerd that is to use this
// Env, with changes laid over it. An empty value unsets a variable.
func (e *Env) Environ(changes map[string]string) []string {
	environ := []string{"HOME=" + e.Scope.Dir, "TMPDIR=" + e.Scope.Dir}
	switch {
	case e.Node != "":
		environ = append(environ, "PROVISIONERD_WORKSPACE_ROLE="+WorkspaceRole, "PROVISIONERD_GIVEN_NAMESPACES="+loginNamespace)
	case e.Sandbox == nil:
		// A real kubeconfig may need its user's credential plugins.
		environ = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CODER_") })
	default:
		environ = append(append(environ, e.Sandbox.ProxyEnv...), e.Sandbox.TrustEnv, "PROVISIONERD_WORKSPACE_ROLE="+WorkspaceRole)
		if e.Sandbox.Provider != nil {
			// The other stacks cover the default installer.
			environ = append(environ, "PROVISIONERD_INSTALLER=provider")
		}
		if e.Sandbox.Instant != nil {
			// A cache that holds the real chart makes the figures true to that.
			environ = append(environ, "PROVISIONERD_CHART_CACHE="+os.Getenv("PROVISIONERD_CHART_CACHE"))
		}
	}
	environ = append(environ, "CODER_URL="+e.URL, "CODER_SESSION_TOKEN="+e.Token, "KUBECONFIG="+e.Kubeconfig)
	for name, value := range changes {
		environ = slices.DeleteFunc(environ, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if value != "" {
			environ = append(environ, name+"="+value)
		}
	}
	return environ
}

// launchDaemon gives a sandbox's daemon no PATH, so it cannot run terraform, kubectl or helm.
func (e *Env) launchDaemon(options DaemonOptions) (*Daemon, error) {
	name := "e2e-" + strings.ToLower(rand.Text()[:6])
	p, err := e.Scope.Start(process.Command{
		Name: "daemon-" + name, Args: append([]string{e.Binary, "start"}, options.Args...),
		Env: append([]string{"CODER_PROVISIONER_DAEMON_NAME=" + name}, e.Environ(options.Env)...),
	})
	return &Daemon{p}, err
}

// LaunchDaemon starts a daemon that lasts until the test's end, and does not wait for it.
func (e *Env) LaunchDaemon(t T, options DaemonOptions) *Daemon {
	t.Helper()
	d, err := e.launchDaemon(options)
	must(t, err)
	t.Cleanup(func() {
		if d.Kill(); t.Failed() {
			t.Logf("the daemon's log ends:\n%s", process.Tail(d.Output(), 15))
		}
	})
	return d
}

// StartDaemon is LaunchDaemon, and waits until the daemon has connected.
func (e *Env) StartDaemon(t T, options DaemonOptions) *Daemon {
	t.Helper()
	d := e.LaunchDaemon(t, options)
	d.AwaitOutput(t, connected)
	return d
}

// AwaitOutput waits until the daemon has written a text.
func (d *Daemon) AwaitOutput(t T, text string) {
	t.Helper()
	must(t, d.await(t.Context(), text))
}

// AwaitExit waits until the daemon has ended, and returns its exit code.
func (d *Daemon) AwaitExit(t T) int {
	t.Helper()
	Eventually(t, func(context.Context) error {
		select {
		case <-d.Done():
			return nil
		default:
			return errors.New("the daemon still runs")
		}
	})
	return d.ExitCode()
}

func (d *Daemon) await(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	err := d.Await(ctx, func(context.Context) error {
		if !strings.Contains(d.Output(), text) {
			return fmt.Errorf("it has not said %q", text)
		}
		return nil
	})
	if strings.Contains(d.Output(), text) { // perhaps as its last words
		return nil
	}
	return err
}

// admitDaemon makes the daemons' account with the Helm chart's rules, and its kubeconfig.
// A node that was left running has them from an earlier run. For RBAC's kinds, an update also creates.
func (e *Env) admitDaemon(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: daemonAccount}
	for name, files := range map[string][]string{daemonAccount: {"daemon.yaml"}, WorkspaceRole: {"workspace.yaml", "installer.yaml"}} {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
		for _, file := range files {
			var rules []rbacv1.PolicyRule
			data, err := os.ReadFile(e.Checkout.Path("deploy/provisionerd/rbac/" + file))
			if err := errors.Join(err, yaml.UnmarshalStrict(data, &rules)); err != nil {
				return err
			}
			role.Rules = append(role.Rules, rules...)
		}
		if _, err := e.Host.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	_, bindingErr := e.Host.RbacV1().ClusterRoleBindings().Update(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: daemonAccount},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: DaemonUser}},
	}, metav1.UpdateOptions{})
	accounts := e.Host.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	_, accountErr := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(accountErr) {
		accountErr = nil
	}
	token, err := accounts.CreateToken(ctx, daemonAccount, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))},
	}, metav1.CreateOptions{})
	if err := errors.Join(bindingErr, accountErr, err); err != nil {
		return err
	}
	config := rest.AnonymousClientConfig(e.Host.Config)
	config.BearerToken, e.Kubeconfig = token.Status.Token, filepath.Join(e.Scope.Dir, "daemon.kubeconfig")
	return clientcmd.WriteToFile(kube.Kubeconfig(config), e.Kubeconfig)
}
