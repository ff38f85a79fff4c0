package scenarios

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

func TestNamesAreOnlyLabels(t *testing.T) {
	t.Parallel()
	template := env.Push(t, harness.Minimal())
	first := template.Workspace(t)
	// The longest name that Coder allows, with a digit first and capitals.
	name := "9" + strings.ToUpper(first.Name) + strings.Repeat("X", 31-len(first.Name))
	first.Name = name
	first.Start(t)
	first.Run(t, "echo mine >~/file")
	identity := first.Identity(t)

	first.Rename(t, "renamed-"+name[1:13])
	first.Start(t)
	require.Equal(t, identity, first.Identity(t))
	require.Equal(t, "mine", first.Run(t, "cat ~/file"))

	second := template.Workspace(t)
	second.Name = name
	second.Start(t)
	require.Equal(t, "none", second.Run(t, "cat ~/file 2>/dev/null || echo none"))
	second.Delete(t)
	require.Equal(t, identity, first.Identity(t))
}

func TestChangesThatWouldDestroyDataAreRefused(t *testing.T) {
	t.Parallel()
	base := harness.Minimal()
	template := env.Push(t, base)
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	identity := w.Identity(t)

	for want, source := range map[string]harness.Source{
		"cannot shrink to 500Mi":         base.Replace(t, `"1Gi"`, `"500Mi"`),
		"cannot move from storage class": base.Insert(t, "workspace_volume.home", `storage_class = "other"`),
		"a downgrade to 1.33.4":          base.Insert(t, "workspace_cluster.main", `vcluster { kubernetes_version = "1.33.4" }`),
		"would start empty": base.Insert(t, "workspace_cluster.main",
			`vcluster { values = yamlencode({ controlPlane = { backingStore = { etcd = { deploy = { enabled = true } } } } }) }`),
		"would destroy the workspace's volumes": harness.WithoutVolume(t).Insert(t, "workspace_cluster.main", `on_stop = "delete"`),
	} {
		template.Push(t, source)
		require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), want)
	}
	require.Equal(t, identity, w.Identity(t))

	// A stop with such a version sleeps instead.
	template.Push(t, harness.WithoutVolume(t).Insert(t, "workspace_cluster.main", `on_stop = "delete"`))
	w.Begin(t, harness.Start, harness.Update).Fail(t)
	w.Stop(t)
	require.Equal(t, identity, w.Identity(t))

	template.Push(t, base.Replace(t, `name = "home"`, `name = "other"`))
	require.Contains(t, w.Start(t, harness.Update).Log(), `Volume "home" is no longer in the template. It is kept`)
	require.Equal(t, "none", w.Run(t, "cat ~/file 2>/dev/null || echo none"))

	template.Push(t, base.Replace(t, `"1Gi"`, `"2Gi"`))
	require.Equal(t, "2Gi", w.Start(t, harness.Update).Metadata("workspace_volume", "size").Value)
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	require.Subset(t, w.Identity(t), identity)
	harness.Eventually(t, func(ctx context.Context) error {
		claim, err := env.Host.CoreV1().PersistentVolumeClaims(w.Namespace).Get(ctx, "home-x-coder-x-workspace", metav1.GetOptions{})
		if err == nil && claim.Spec.Resources.Requests.Storage().String() != "2Gi" {
			return errors.New("the host's claim has not grown")
		}
		return err
	})
}

func TestForeignStateIsHandedBack(t *testing.T) {
	t.Parallel()
	w := env.Push(t, harness.Minimal()).Workspace(t)
	own := w.Start(t).State
	for want, state := range map[string]string{
		"written by Terraform": `{"version": 4, "terraform_version": "1.11.4", "serial": 3, "resources": []}`,
		"newer release":        `{"provisionerd": 99, "namespace": ["a", "b"]}`,
	} {
		refused := w.Begin(t, harness.Start, harness.State([]byte(state))).Fail(t)
		require.Contains(t, refused.Told(), want)
		require.Equal(t, state, string(refused.State))
		refused = w.Begin(t, harness.Delete).Fail(t)
		require.Contains(t, refused.Told(), want)
	}
	require.Contains(t, w.Identity(t), harness.HomeClaim)
	w.Delete(t, harness.State(own))
	require.Empty(t, w.Leftovers(t))
}
