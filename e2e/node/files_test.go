package node

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

// mountedHome has a home of a real size, another volume inside it, and a folder of the home at a second place.
func mountedHome(t *testing.T, image string) harness.Source {
	return harness.OnNode(t, image).Replace(t, `size = "1Gi"`, fmt.Sprintf("size = %q\nstorage_class = %q", "64Mi", realnode.SizedClass)).
		Insert(t, "workspace_pod.dev", `
mount {
  volume = workspace_volume.project.name
  path   = "/home/coder/src/project"
}
mount {
  volume   = workspace_volume.home.name
  path     = "/tmp/part"
  sub_path = "part"
}`).With("project.tf", "resource \"workspace_volume\" \"project\" {\nname = \"project\"\nsize = \"1Gi\"\n}")
}

const (
	// fill takes more than half of the home.
	fill = `cd && mkdir -p data work && for i in $(seq 32); do head -c 1000000 /dev/urandom >data/$i; done &&
		for f in work/file src/project/file /tmp/part/file; do head -c 9 /dev/urandom >$f; done`
	// files reads each through the mount or the open folder by which a program has it.
	files = `cd && cat data/* /proc/$(cat /tmp/writer)/cwd/file src/project/file /tmp/part/file | sha256sum && stat -c '%N %a %u %s' link sparse && ls`
	// writer keeps making files in a folder that the snapshot lacks, and stays in one that the snapshot has.
	writer = `cd ~/work; (while :; do mkdir -p ~/work/cache; for i in 1 2 3 4 5; do true >~/work/cache/$((n = (n + 1) % 500)); done; sleep 0.02; done) >/dev/null 2>&1 & echo $! >/tmp/writer`
)

func TestARestoreKeepsMountsAndOpenFoldersInABusyHome(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"GNU": realnode.GNUImage, "BusyBox": realnode.BusyBoxImage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := env.Push(t, mountedHome(t, image)).Workspace(t)
			w.Start(t)
			w.Run(t, fill+" && ln -s data link && truncate -s 1G sparse")
			const attributes = "cd && getfattr -d work/file && getfacl -n work"
			var wantAttributes string
			if image == realnode.GNUImage {
				wantAttributes = w.Run(t, "cd && setfattr -n user.origin -v here work/file && setfacl -m u:4321:rx,d:u:4321:rx work && "+attributes)
			}
			file := filepath.Join(env.WriteFiles(t, nil), "snapshot")
			snapshot, restore := []string{"snapshot", w.Name, "--file", file, "--route=direct"}, []string{"restore", w.Name, "--file", file, "--route=direct", "--yes"}
			env.Command(t, snapshot...)
			w.Run(t, writer)
			want := w.Run(t, files)

			w.Run(t, fill+" && rm link sparse && mkdir link && touch stray")
			if image == realnode.GNUImage {
				w.Run(t, "cd && setfattr -x user.origin work/file && setfacl -b work")
			}
			killAt(t, "a few at a time", restore...)
			require.Equal(t, "32", w.Run(t, "find ~/data -type f -size +900k | wc -l"))
			refused := env.Exec(t, nil, env.Binary, snapshot...)
			require.Regexp(t, `(?s)A restore of the snapshot of .* has not finished with the claim \S+/home.*was not replaced`, refused.Stderr)
			require.NotZero(t, refused.Code)

			env.Command(t, restore...)
			require.Equal(t, want, w.Run(t, files))
			w.Run(t, "cd && [ ! -e .provisionerd-staging ] && [ $(stat -c %b sparse) -lt 100 ] && echo through >/tmp/part/new && grep -q through part/new")
			if image == realnode.GNUImage {
				require.Equal(t, wantAttributes, w.Run(t, attributes))
			}
			// The restore has finished, so nothing is asked, and the writer does not fail the snapshot.
			env.Command(t, snapshot...)
		})
	}
}

// killAt runs provisionerd, and kills it once it has said something.
func killAt(t *testing.T, words string, args ...string) {
	command := exec.CommandContext(t.Context(), env.Binary, args...)
	command.Env = env.Environ(nil)
	messages, err := command.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	var said string
	for lines := bufio.NewScanner(messages); !strings.Contains(said, words); said += lines.Text() + "\n" {
		require.True(t, lines.Scan(), said)
	}
	require.NoError(t, command.Process.Kill())
	require.Error(t, command.Wait())
}
