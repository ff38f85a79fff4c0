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

// The releases that users have.
const (
	firstRelease  = "7f03440782a04a3e79ca2ac35b2539ab51c169be"
	secondRelease = "5784a77bdb2d429bdfff805c0d8093b3b2eb2a76"
)

// upgradeNamespace holds the ClusterClass, and the kubeconfig of the existing cluster.
const upgradeNamespace = "upgrade"

// An origin is how a release came to have a workspace.
type origin string

const (
	created     origin = "created"
	fromSpare   origin = "from a spare"
	withRelease origin = "with a Helm release"
	moved       origin = "moved from Terraform"
)

type builds = []codersdk.WorkspaceTransition

// A history is the life of one workspace. The release runs the builds of before, and today's code those of after.
type history struct {
	release, kind string
	origin        origin
	before, after builds
}

func TestUpgradeLosesNothingAndRestartsNoControlPlane(t *testing.T) {
	t.Parallel()
	prepareUpgradeNamespace(t)
	const start, stop, remove = harness.Start, harness.Stop, harness.Delete
	running, sleeping := builds{start}, builds{start, stop}
	histories := []history{
		// A stop ends a vcluster's control plane, so only a start without one shows that it runs on.
		{firstRelease, "vcluster", created, running, builds{start, remove}},
		// These deletes find a record that today's code has never written to.
		{firstRelease, "vcluster", created, sleeping, builds{remove}},
		{firstRelease, "existing", created, running, builds{remove}},

		{secondRelease, "vcluster", fromSpare, running, builds{start, stop, start, remove}},
		{secondRelease, "vcluster", withRelease, sleeping, builds{start, remove}},
		{secondRelease, "existing", withRelease, running, builds{start, remove}},
		{secondRelease, "vcluster", moved, running, builds{stop, start, remove}},
	}
	for _, kind := range []string{"vcluster", "cluster_api", "existing", "imported"} {
		histories = append(histories,
			history{firstRelease, kind, created, running, builds{stop, start, remove}},
			history{firstRelease, kind, created, sleeping, builds{start, stop, remove}},
		)
	}
	for _, h := range histories {
		t.Run(fmt.Sprint(h.release[:7], " ", h.kind, " ", h.origin, h.before, "upgrade", h.after), func(t *testing.T) {
			t.Parallel()
			u := newUpgrade(t, h)
			u.create()
			for _, transition := range h.before[1:] {
				u.Begin(t, transition).Succeed(t)
			}
			u.replaceDaemon()
			for _, transition := range h.after {
				u.check(transition, u.Begin(t, transition).Succeed(t))
			}
			if h.origin == fromSpare {
				u.takeTheReleasesSpare()
			}
		})
	}
}

func prepareUpgradeNamespace(t *testing.T) {
	give(t, upgradeNamespace)
	env.Host.Apply(t, providerKinds)
	env.Host.Apply(t, strings.ReplaceAll(clusterClass, "NAMESPACE", upgradeNamespace))
	// The management cluster is also the existing and the imported one, which saves starting another.
	kubeconfig, err := os.ReadFile(env.Sandbox.Host.Kubeconfig)
	require.NoError(t, err)
	env.Host.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: team, namespace: %s}\nstringData: {config: %q}", upgradeNamespace, kubeconfig))
}

// An upgrade is a workspace that the release made, and what it must keep.
type upgrade struct {
	*harness.Workspace
	history
	t        *testing.T
	env      *harness.Env
	options  harness.DaemonOptions
	template *harness.Template

	// contents is what readContents returned after the create.
	contents string
	// spare is the namespace of the spare that the release left running.
	spare string
	// snapshot is the path of an archive that the release wrote, until today's code has restored it.
	snapshot string
	// releases and claims are those of the create.
	releases map[types.UID]int64
	claims   []types.UID
	// controlPlane is the pod that must run on, and is empty once a stop has ended it.
	controlPlane types.UID
}

// movedNamespace is where Terraform had the workspace that is moved.
const movedNamespace = "upgrade-terraform"

func newUpgrade(t *testing.T, h history) *upgrade {
	u := &upgrade{t: t, history: h, env: env.WithOwnCoder(t, coderd.Options{})}
	u.options = harness.DaemonOptions{Args: []string{"--concurrency=1", "--given-namespaces=" + upgradeNamespace}}
	if h.release == secondRelease {
		u.options.Args = append(u.options.Args, "--terraform-namespaces="+movedNamespace)
		u.options.Env = map[string]string{"PROVISIONERD_INSTALLER": "builtin"}
	}
	var err error
	u.env.Binary, err = tools.Release(t.Context(), env.Checkout, h.release)
	require.NoError(t, err)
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
		}[h.kind], "NAMESPACE", upgradeNamespace))
	switch {
	case h.kind == "cluster_api":
		source = source.With("provider.tf", providerObjects)
	case h.origin == fromSpare:
		source = source.Insert(t, "workspace_cluster.main", "vcluster { spares = 1 }")
	case h.origin == moved:
		source = source.Insert(t, "workspace_cluster.main", "from_terraform {}").With("password.tf", `resource "random_password" "db" { length = 10 }`)
	case h.origin == withRelease:
		source = source.With("release.tf", "resource \"helm_release\" \"app\" {\n name = \"app\"\n chart = \"./chart\"\n}").
			With("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").
			With("chart/templates/app.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {made: {{ randAlpha 9 }}}}")
	}
	u.template = u.env.Push(t, source)
	u.Workspace = u.template.Workspace(t)
	return u
}

func (u *upgrade) create() {
	t := u.t
	switch u.origin {
	case fromSpare:
		spare := awaitSpares(t, u.env, u.template, 1)[0]
		u.Namespace = u.Start(t).Metadata("workspace_cluster", "namespace").Value
		require.Equal(t, spare, u.Namespace)
		u.spare = awaitSpares(t, u.env, u.template, 1)[0]
	case moved:
		u.Start(t, harness.State(leftByTerraform(t, movedNamespace)))
	default:
		if started := u.Start(t); u.kind == "imported" {
			u.runAsOwner(started.Metadata("workspace_cluster", "import command").Value)
		}
	}
	if u.origin != moved {
		u.Run(t, "echo kept >~/file")
	}
	u.contents = u.readContents()
	require.Regexp(t, map[origin]string{
		created: `^kept .{20}$`, fromSpare: `^kept .{20}$`, moved: `^kept terraforms$`, withRelease: `^kept .{20} \w{9} sh.helm.release.v1.app.v1$`,
	}[u.origin], u.contents)
	if u.origin == withRelease && u.kind == "vcluster" {
		u.Run(t, "kubectl create configmap own --from-literal=made=before")
		u.snapshot = u.env.WriteFiles(t, nil) + "/snapshot"
		u.env.Command(t, "snapshot", u.Name, "--file", u.snapshot, u.env.Route())
	}
	u.releases, u.claims = u.helmReleases(), u.claimUIDs()
	require.NotEmpty(t, u.claims)
	if u.kind == "vcluster" || u.kind == "cluster_api" {
		require.Len(t, u.releases, map[string]int{firstRelease: 1}[u.release], "the first release has only the vcluster provider")
		require.NotEmpty(t, u.controlPlanePod())
	}
}

// readContents returns the file, the password, and what the Helm release has generated with the name of its deployed revision.
func (u *upgrade) readContents() string {
	contents := u.Run(u.t, `echo "$(cat ~/file) $PASSWORD"`)
	if u.origin != withRelease {
		return contents
	}
	cluster, namespace := env.Host, "workspace-"+u.ID
	if u.kind == "vcluster" {
		cluster, namespace = u.Inner(u.t), metav1.NamespaceDefault
	}
	app, err := cluster.CoreV1().ConfigMaps(namespace).Get(u.t.Context(), "app", metav1.GetOptions{})
	require.NoError(u.t, err)
	deployed, err := cluster.CoreV1().Secrets(namespace).List(u.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm,status=deployed"})
	require.NoError(u.t, err)
	require.Len(u.t, deployed.Items, 1)
	return contents + " " + app.Data["made"] + " " + deployed.Items[0].Name
}

func (u *upgrade) restoreTheReleasesSnapshot() {
	u.Run(u.t, "echo changed >~/file; kubectl delete configmap own")
	u.env.Command(u.t, "restore", u.Name, "--file", u.snapshot, "--yes", u.env.Route())
	require.Equal(u.t, u.contents, u.readContents())
	require.Equal(u.t, "before", u.Run(u.t, "kubectl get configmap own -o jsonpath={.data.made}"))
	u.snapshot = ""
}

func (u *upgrade) takeTheReleasesSpare() {
	next := u.template.Workspace(u.t)
	next.Namespace = next.Start(u.t).Metadata("workspace_cluster", "namespace").Value
	require.Equal(u.t, u.spare, next.Namespace)
	require.Equal(u.t, "ran", next.Run(u.t, "echo ran"))
	u.env.Command(u.t, "spares", "drain", "--template", u.template.Name)
}

func (u *upgrade) replaceDaemon() {
	u.controlPlane = u.controlPlanePod()
	u.env.Daemon.Stop(harness.Patience)
	awaitNoDaemon(u.t, u.env)
	u.env.Binary, u.options.Env = env.Binary, map[string]string{"PROVISIONERD_INSTALLER": "auto"}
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
		require.Equal(t, u.contents, u.readContents())
		if u.snapshot != "" {
			u.restoreTheReleasesSnapshot()
		}
		if u.kind == "imported" {
			u.runAsOwner(report.Metadata("workspace_cluster", "import command").Value + " && kubectl -n workspace-" + u.ID + " rollout status deployment/dev")
			require.Equal(t, u.contents, u.readContents())
		} else {
			u.shell(env.WriteFiles(t, map[string]string{"config": report.Kubeconfig()})+"/config", "kubectl get pods")
		}
	}
	require.Equal(t, u.claims, u.claimUIDs())
	if u.kind == "vcluster" {
		for _, claim := range u.hostClaims() {
			require.Empty(t, claim.OwnerReferences, "the deletion of another object would delete %s", claim.Name)
		}
	}
	for uid, generation := range u.helmReleases() {
		// One Helm run, at a wake, tells vcluster to give new claims no owner.
		require.LessOrEqual(t, generation, u.releases[uid]+1, "a VCluster's spec changed again, which runs Helm")
	}
	require.Len(t, u.helmReleases(), len(u.releases))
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
		if left := u.claimUIDs(); len(left) > 0 {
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

// owns goes by the id, which every kind has in the namespace, name or labels of its objects on the host. A spare's namespace has another.
func (u *upgrade) owns(object metav1.Object) bool {
	return object.GetNamespace() == u.Namespace || strings.Contains(fmt.Sprint(object.GetNamespace(), object.GetName(), object.GetLabels()), u.ID)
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
func (u *upgrade) hostClaims() (claims []corev1.PersistentVolumeClaim) {
	list, err := env.Host.CoreV1().PersistentVolumeClaims(corev1.NamespaceAll).List(u.t.Context(), metav1.ListOptions{})
	require.NoError(u.t, err)
	for _, claim := range list.Items {
		if u.owns(&claim) {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (u *upgrade) claimUIDs() (uids []types.UID) {
	for _, claim := range u.hostClaims() {
		uids = append(uids, claim.UID)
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
