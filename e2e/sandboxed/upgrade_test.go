package sandboxed

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
)

const (
	releasedCommit = "7f03440782a04a3e79ca2ac35b2539ab51c169be"
	// upgradeNamespace holds the ClusterClass, and the kubeconfig of the existing cluster.
	upgradeNamespace = "upgrade"
)

func TestUpgradeLosesNothingAndRestartsNoControlPlane(t *testing.T) {
	t.Parallel()
	release, err := tools.Release(t.Context(), env.Checkout, releasedCommit)
	require.NoError(t, err)
	give(t, upgradeNamespace)
	env.Host.Apply(t, providerKinds)
	env.Host.Apply(t, strings.ReplaceAll(clusterClass, "NAMESPACE", upgradeNamespace))
	// The management cluster is also the existing and the imported one, which saves starting another.
	kubeconfig, err := os.ReadFile(env.Sandbox.Host.Kubeconfig)
	require.NoError(t, err)
	env.Host.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: team, namespace: %s}\nstringData: {config: %q}", upgradeNamespace, kubeconfig))

	// The release runs the builds of before, and today's code those of after.
	type transitions = []codersdk.WorkspaceTransition
	type history struct {
		kind          string
		before, after transitions
	}
	const start, stop, remove = harness.Start, harness.Stop, harness.Delete
	running, sleeping := transitions{start}, transitions{start, stop}
	histories := []history{
		// A stop ends a vcluster's control plane, so only a start without one shows that it runs on.
		{"vcluster", running, transitions{start, remove}},
		// These deletes find a record that today's code has never written to.
		{"vcluster", sleeping, transitions{remove}},
		{"existing", running, transitions{remove}},
	}
	for _, kind := range []string{"vcluster", "cluster_api", "existing", "imported"} {
		histories = append(histories,
			history{kind, running, transitions{stop, start, remove}},
			history{kind, sleeping, transitions{start, stop, remove}},
		)
	}
	for _, h := range histories {
		t.Run(fmt.Sprint(h.kind, h.before, "upgrade", h.after), func(t *testing.T) {
			t.Parallel()
			u := newUpgrade(t, h.kind, release)
			u.create()
			for _, transition := range h.before[1:] {
				u.Begin(t, transition).Succeed(t)
			}
			u.replaceDaemon()
			for _, transition := range h.after {
				u.check(transition, u.Begin(t, transition).Succeed(t))
			}
		})
	}
}

// An upgrade is a workspace that the release made, and what it must keep.
type upgrade struct {
	*harness.Workspace
	t       *testing.T
	env     *harness.Env
	options harness.DaemonOptions
	kind    string

	// contents is what readContents prints.
	contents string
	// releases and claims are those of the create.
	releases map[types.UID]int64
	claims   []types.UID
	// controlPlane is the pod that must run on, and is empty once a stop has ended it.
	controlPlane types.UID
}

const readContents = `echo "$(cat ~/file) $PASSWORD"`

func newUpgrade(t *testing.T, kind, release string) *upgrade {
	u := &upgrade{t: t, kind: kind, env: env.WithOwnCoder(t, coderd.Options{})}
	u.options = harness.DaemonOptions{Args: []string{"--concurrency=1", "--given-namespaces=" + upgradeNamespace}}
	u.env.Binary = release
	u.env.Daemon = u.env.StartDaemon(t, u.options)

	source := harness.Minimal().With("password.tf", `resource "random_password" "db" { length = 20 }`).
		Insert(t, "workspace_pod.dev", "env = { PASSWORD = random_password.db.result }").
		Insert(t, "workspace_cluster.main", strings.ReplaceAll(map[string]string{
			"cluster_api": `cluster_api {
  namespace = "NAMESPACE"
  spec      = yamlencode({ topology = { classRef = { name = "workspace" }, version = "v1.34.3" } })
}`,
			"existing": "existing {\nnamespace = \"NAMESPACE\"\nsecret = \"team\"\n}",
			"imported": "imported {}",
		}[kind], "NAMESPACE", upgradeNamespace))
	if kind == "cluster_api" {
		source = source.With("provider.tf", providerObjects)
	}
	u.Workspace = u.env.Push(t, source).Workspace(t)
	return u
}

func (u *upgrade) create() {
	if started := u.Start(u.t); u.kind == "imported" {
		u.runAsOwner(started.Metadata("workspace_cluster", "import command").Value)
	}
	u.contents = u.Run(u.t, "echo kept >~/file; "+readContents)
	require.Regexp(u.t, `^kept .{20}$`, u.contents)
	u.releases, u.claims = u.helmReleases(), u.hostClaims()
	require.NotEmpty(u.t, u.claims)
	if u.kind == "vcluster" || u.kind == "cluster_api" {
		require.Len(u.t, u.releases, 1)
		require.NotEmpty(u.t, u.controlPlanePod())
	}
}

func (u *upgrade) replaceDaemon() {
	u.controlPlane = u.controlPlanePod()
	u.env.Daemon.Stop(harness.Patience)
	awaitNoDaemon(u.t, u.env)
	u.env.Binary = env.Binary
	u.env.StartDaemon(u.t, u.options)
}

// check follows each build of today's code.
func (u *upgrade) check(transition codersdk.WorkspaceTransition, report coder.Report) {
	t := u.t
	// Warnings of other kinds depend on the machine's speed, since a long wait says what it waits for.
	require.NotRegexp(t, `(?i)\blost\b|no longer in the template`, report.Log(), "the owner is told of a loss that did not happen")
	switch transition {
	case harness.Delete:
		u.checkGone()
		return
	case harness.Stop:
		if u.kind == "vcluster" {
			require.Empty(t, env.Host.Pods(t, u.Namespace))
			u.controlPlane = ""
		}
	case harness.Start:
		// An imported cluster's agent is the release's, and connects only if its token was kept.
		require.Equal(t, u.contents, u.Run(t, readContents))
		if u.kind == "imported" {
			u.runAsOwner(report.Metadata("workspace_cluster", "import command").Value + " && kubectl -n workspace-" + u.ID + " rollout status deployment/dev")
			require.Equal(t, u.contents, u.Run(t, readContents))
		} else {
			u.shell(env.WriteFiles(t, map[string]string{"config": report.Kubeconfig()})+"/config", "kubectl get pods")
		}
	}
	require.Equal(t, u.claims, u.hostClaims())
	require.Equal(t, u.releases, u.helmReleases(), "a VCluster's spec changed, which runs Helm")
	if u.controlPlane != "" {
		require.Equal(t, u.controlPlane, u.controlPlanePod(), "the control plane restarted")
	}
}

func (u *upgrade) checkGone() {
	if u.kind == "imported" {
		u.runAsOwner("kubectl delete namespace workspace-" + u.ID)
	}
	require.Empty(u.t, u.Leftovers(u.t))
	// In a shared namespace, Kubernetes' garbage collector removes the provider's objects.
	harness.Eventually(u.t, func(context.Context) error {
		if left := strings.Join(namesIn(u.t, upgradeNamespace), " "); strings.Contains(left, u.ID) {
			return fmt.Errorf("%s is among %s", u.ID, left)
		}
		if left := u.hostClaims(); len(left) > 0 {
			return fmt.Errorf("the claims %q remain", left)
		}
		return nil
	})
}

// runAsOwner runs a command as the owner of the imported cluster.
func (u *upgrade) runAsOwner(command string) { u.shell(env.Sandbox.Host.Kubeconfig, command) }

func (u *upgrade) shell(kubeconfig, command string) {
	result := env.Exec(u.t, map[string]string{"KUBECONFIG": kubeconfig, "PATH": env.Sandbox.Path}, "sh", "-c", command)
	require.Zero(u.t, result.Code, result.Stderr)
}

// owns goes by the id, which every kind has in the namespace, name or labels of its objects on the host.
func (u *upgrade) owns(object metav1.Object) bool {
	return strings.Contains(fmt.Sprint(object.GetNamespace(), object.GetName(), object.GetLabels()), u.ID)
}

// helmReleases returns the generation of each VCluster.
func (u *upgrade) helmReleases() map[types.UID]int64 {
	list, err := env.Host.Dynamic.Resource(harness.VClusters).List(u.t.Context(), metav1.ListOptions{})
	require.NoError(u.t, err)
	generations := map[types.UID]int64{}
	for _, object := range list.Items {
		if u.owns(&object) {
			generations[object.GetUID()] = object.GetGeneration()
		}
	}
	return generations
}

// hostClaims returns the control plane's claim too.
func (u *upgrade) hostClaims() (uids []types.UID) {
	list, err := env.Host.CoreV1().PersistentVolumeClaims(corev1.NamespaceAll).List(u.t.Context(), metav1.ListOptions{})
	require.NoError(u.t, err)
	for _, claim := range list.Items {
		if u.owns(&claim) {
			uids = append(uids, claim.UID)
		}
	}
	return uids
}

func (u *upgrade) controlPlanePod() types.UID {
	for _, pod := range env.Host.Pods(u.t, corev1.NamespaceAll) {
		if u.owns(&pod) && pod.Labels["app"] == "vcluster" && pod.DeletionTimestamp == nil {
			return pod.UID
		}
	}
	return ""
}
