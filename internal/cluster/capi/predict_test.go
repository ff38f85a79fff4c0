package capi

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestOnlyANewVersionIsAnUpgrade(t *testing.T) {
	t.Parallel()
	running := spec.Values{"topology": map[string]any{"version": "v1.33.4"}}
	for version, want := range map[string]string{"v1.33.4": "", "1.33.4": "", "v1.34.1": "Kubernetes goes from 1.33.4 to 1.34.1"} {
		require.Equal(t, want, upgrade(running, spec.Values{"topology": map[string]any{"version": version}}), version)
	}
	require.Empty(t, upgrade(running, spec.Values{}))
}
