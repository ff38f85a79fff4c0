package scenarios

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// classThatCannotGrow copies the host's default StorageClass, and returns the copy's name.
func classThatCannotGrow(t *testing.T) string {
	classes := env.Host.StorageV1().StorageClasses()
	list, err := classes.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	i := slices.IndexFunc(list.Items, func(class storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true"
	})
	require.GreaterOrEqual(t, i, 0, "the management cluster has no default StorageClass")
	class := &list.Items[i]
	class.ObjectMeta, class.AllowVolumeExpansion = metav1.ObjectMeta{Name: "e2e-" + strings.ToLower(rand.Text()[:8])}, new(false)
	_, err = classes.Create(t.Context(), class, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, classes.Delete(context.WithoutCancel(t.Context()), class.Name, metav1.DeleteOptions{}))
	})
	return class.Name
}

func TestVolumesOutlastTheirBlocks(t *testing.T) {
	t.Parallel()
	class := fmt.Sprintf("storage_class = %q", classThatCannotGrow(t))
	mount := func(volume, path string) string {
		return fmt.Sprintf("mount {\nvolume = %s\npath = %q\n}", volume, path)
	}
	template := env.Push(t, harness.Minimal().Insert(t, "workspace_volume.home", class).
		With("cache.tf", "resource \"workspace_volume\" \"cache\" {\nname = \"cache\"\nsize = \"1Gi\"\n}").
		Insert(t, "workspace_pod.dev", mount("workspace_volume.cache.name", "/cache")))
	w := template.Workspace(t)
	w.Start(t)
	w.Run(t, "echo kept >~/file")
	identity := w.Identity(t)

	// The block without instances keeps the drop-in from handing this version to Terraform.
	template.Push(t, harness.Source{}.With("main.tf", `resource "workspace_cluster" "main" { count = 0 }`).ForDaemon())
	require.Contains(t, w.Begin(t, harness.Start, harness.Update).Fail(t).Told(), "the template no longer has a workspace_cluster")

	// The cache is removed. The home's block moves into a module, gets another label, and asks for more.
	template.Push(t, harness.WithoutVolume(t).With("disk.tf", `module "disk" { source = "./disk" }`).
		With("disk/main.tf", "resource \"workspace_volume\" \"moved\" {\nname = \"home\"\nsize = \"2Gi\"\n"+class+"\n}").
		Insert(t, "workspace_pod.dev", mount(`"home"`, "/home/coder")))
	log := w.Start(t, harness.Update).Log()
	require.Equal(t, identity, w.Identity(t))
	require.Equal(t, "kept", w.Run(t, "cat ~/file"))
	require.Contains(t, log, `Volume "home" keeps its 1Gi and its files, since it cannot grow to 2Gi`)
	kept := regexp.MustCompile(`Volume "(\w+)" is no longer in the template. It is kept.* run: (.*)`).FindAllStringSubmatch(log, -1)
	require.Len(t, kept, 1, log)
	require.Equal(t, "cache", kept[0][1])

	w.Run(t, kept[0][2])
	require.Equal(t, "persistentvolumeclaim/home", w.Run(t, "kubectl get pvc -o name"))
}
