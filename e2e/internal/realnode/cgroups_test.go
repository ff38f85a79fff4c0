package realnode

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCgroupDirs(t *testing.T) {
	for name, c := range map[string]struct {
		membership string
		want       []string
	}{
		"v1 stays below the caller": {
			"3:name=systemd:/\n2:memory:/ci/job\n1:cpu,cpuacct:/\n0::/ci\n",
			[]string{"/sys/fs/cgroup/systemd/n", "/sys/fs/cgroup/memory/ci/job/n", "/sys/fs/cgroup/cpu,cpuacct/n"},
		},
		"v2 goes below the root": {"0::/user.slice/session.scope\n", []string{"/sys/fs/cgroup/n"}},
	} {
		require.Equal(t, c.want, cgroupDirs(c.membership, "n"), name)
	}
}
