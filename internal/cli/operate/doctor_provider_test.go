package operate

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

func controller(image string) *appsv1.Deployment {
	d := &appsv1.Deployment{Status: appsv1.DeploymentStatus{AvailableReplicas: 1}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "manager", Image: image}}
	return d
}

// afterRemedy applies the patch in a check's remedy, as kubectl would.
func afterRemedy(t *testing.T, d *appsv1.Deployment, c Check) *appsv1.Deployment {
	patch := regexp.MustCompile(`--patch '(.*?)'`).FindStringSubmatch(c.Remedy)
	require.NotNil(t, patch, c.Remedy)
	before, err := json.Marshal(d)
	require.NoError(t, err)
	after, err := strategicpatch.StrategicMergePatch(before, []byte(patch[1]), d)
	require.NoError(t, err)
	patched := &appsv1.Deployment{}
	require.NoError(t, json.Unmarshal(after, patched))
	return patched
}

func TestTheRemedyRemovesTheDeletedImage(t *testing.T) {
	t.Parallel()
	sound := controller("docker.io/loftsh/cluster-api-provider-vcluster:0.2.2")
	released := sound.DeepCopy()
	pod := &released.Spec.Template.Spec
	pod.Containers = append([]corev1.Container{{Name: "kube-rbac-proxy", Image: "gcr.io/kubebuilder/kube-rbac-proxy:v0.8.0"}}, pod.Containers...)

	cached := checkController(vclusterProvider, released)
	require.Equal(t, Warning, cached.Status)
	require.Equal(t, sound, afterRemedy(t, released, cached))
	require.Equal(t, OK, checkController(vclusterProvider, sound).Status)

	released.Status.AvailableReplicas = 0
	stuck := checkController(vclusterProvider, released)
	require.Equal(t, Failed, stuck.Status)
	require.Equal(t, cached.Remedy, stuck.Remedy)
}

func TestProviderLimits(t *testing.T) {
	t.Parallel()
	core := func(tag string) *appsv1.Deployment { return controller("mirror:5000/cluster-api-controller" + tag) }
	provider := controller("provider")
	pinned := afterRemedy(t, provider, checkProviderLimits(nil, provider, true))
	const both = `amd64 node, and Cluster API before 1\.16`
	for name, c := range map[string]struct {
		core, provider *appsv1.Deployment
		arm            bool
		status         Status
		detail         string
	}{
		"within them":      {core(":v1.15.3"), provider, false, OK, both},
		"unseen":           {nil, nil, false, Skipped, both},
		"no tag":           {core(""), provider, false, Skipped, both},
		"arm64":            {core(":v1.14.2"), provider, true, Warning, "arm64 node"},
		"kept off arm64":   {core(":v1.14.2"), pinned, true, OK, both},
		"Cluster API 1.16": {core(":v1.16.0@sha256:0123"), provider, false, Warning, `is at 1\.16\.0`},
		"both":             {core(":v1.17.1"), provider, true, Warning, `arm64 node.*is at 1\.17\.1`},
	} {
		found := checkProviderLimits(c.core, c.provider, c.arm)
		require.Equal(t, c.status, found.Status, name)
		require.Regexp(t, c.detail, found.Detail, name)
	}
}

func TestMissingRightsToAddressesOnlyWarn(t *testing.T) {
	t.Parallel()
	found := assessNetwork(kube.Network{Forbidden: []string{"list nodes"}})
	require.Equal(t, Warning, found.Status)
	require.Contains(t, found.Detail, "may not list nodes")

	found = assessNetwork(kube.Network{APIPorts: []uint16{16443}, Cilium: true})
	require.Equal(t, OK, found.Status)
	require.Contains(t, found.Detail, "16443")
	require.Contains(t, found.Remedy, "Cilium")
}
