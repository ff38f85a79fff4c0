package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cli/operate"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

func TestListAddsUpByOwnerAndByTemplate(t *testing.T) {
	running, asleep := &workload.Requests{MilliCPU: 470, MemoryBytes: 832 << 20, StorageBytes: 15 << 30}, &workload.Requests{StorageBytes: 15 << 30}
	var out strings.Builder
	require.NoError(t, writeClusters(&out, output{}, []operate.Cluster{
		{Workspace: operate.Workspace{Owner: "first"}, Template: "small", Requests: running},
		{Workspace: operate.Workspace{Owner: "first"}, Template: "large", Requests: asleep},
		{Workspace: operate.Workspace{Owner: "second"}, Template: "small", Requests: running},
		{Workspace: operate.Workspace{Owner: "second"}},
	}))
	rows, totals, _ := strings.Cut(out.String(), "\n\n")
	require.Regexp(t, `small +0\.47 +0\.8Gi +15\.0Gi`, rows)
	require.Equal(t, `OWNER    WORKSPACES   CPU    MEMORY   STORAGE
first    2            0.47   0.8Gi    30.0Gi
second   2            0.47   0.8Gi    15.0Gi

TEMPLATE   WORKSPACES   CPU    MEMORY   STORAGE
-          1            0.00   0.0Gi    0.0Gi
large      1            0.00   0.0Gi    15.0Gi
small      2            0.94   1.6Gi    30.0Gi
`, totals)
}
