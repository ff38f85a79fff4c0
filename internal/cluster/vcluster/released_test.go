package vcluster

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// The files are the entries of a Secret that release 5784a77 wrote in the sandbox. They never change.
func TestTheReleasesInstallerSecretOpensWhole(t *testing.T) {
	data := map[string][]byte{}
	for _, entry := range []string{"chart.tgz", "release.json.gz"} {
		var err error
		data[entry], err = os.ReadFile("testdata/5784a77/" + entry)
		require.NoError(t, err)
	}
	stored, err := decodeRelease(data)
	require.NoError(t, err)
	require.Equal(t, spec.Chart{Repo: "https://charts.loft.sh", Name: "vcluster", Version: "0.36.1"}, stored.Chart)
	require.Equal(t, "1.34", stored.HostVersion)
	require.Contains(t, stored.Values, "tag: v1.34.3")
	require.Equal(t, data["chart.tgz"], stored.archive)
	var objects []string
	for _, ref := range stored.refs() {
		objects = append(objects, ref.Kind+" "+ref.Name)
	}
	require.Equal(t, []string{
		"Secret vc-config-workspace", "Service workspace", "Service workspace-headless", "ServiceAccount vc-workspace",
		"ServiceAccount vc-workload-workspace", "Role vc-workspace", "RoleBinding vc-workspace", "StatefulSet workspace",
	}, objects)

	rewritten, err := decodeRelease(stored.encode())
	require.NoError(t, err)
	require.Equal(t, stored, rewritten)
}
