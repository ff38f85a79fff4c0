package bench

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// BenchmarkSnapshot needs a real stack. It sets snapshot and restore against tar and gzip in `kubectl exec`, through the same tunnel.
func BenchmarkSnapshot(b *testing.B) {
	within(b, harness.Options{}, func(t *scoped, env *harness.Env) {
		w := env.Push(t, harness.Minimal().Replace(t, `"1Gi"`, `"10Gi"`)).Workspace(t)
		w.Start(t)
		dir := env.WriteFiles(t, nil)
		kubeconfig, file := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "archive")
		tunnel := exec.CommandContext(t.Context(), env.Binary, "kubeconfig", w.Name, "--tunnel", "--merge", "--file", kubeconfig)
		tunnel.Env = env.Environ(nil)
		messages, err := tunnel.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, tunnel.Start())
		for lines := bufio.NewScanner(messages); !strings.Contains(lines.Text(), "is open"); {
			require.True(t, lines.Scan(), "the tunnel has ended")
		}

		// run returns a command's time, and the peak memory of its largest process in MiB.
		run := func(args ...string) (time.Duration, int64) {
			command := exec.CommandContext(t.Context(), args[0], args[1:]...)
			command.Env = env.Environ(map[string]string{"KUBECONFIG": kubeconfig, "FILE": file, "KUBECTL": harness.Tool(t, "kubectl")})
			began := time.Now()
			out, err := command.CombinedOutput()
			require.NoError(t, err, string(out))
			return time.Since(began), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
		}
		const inPod = `"$KUBECTL" -n coder exec -i deployment/dev -- `
		for _, megabytes := range []int{200, 2000} {
			// Programs compress as a home's files do, to about a third.
			w.Run(t, fmt.Sprintf(`cd && rm -rf data && mkdir data && for i in $(seq %d); do head -c 20000000 "$(command -v kubectl)" >data/$i; done`, megabytes/20))
			packing, _ := run("sh", "-c", inPod+`tar -C /home/coder -czf - data >"$FILE"`)
			unpacking, _ := run("sh", "-c", inPod+`sh -c 'cd && rm -rf data && tar -xzpf - && sync -f .' <"$FILE"`)
			taking, takingPeak := run(env.Binary, "snapshot", w.Name, "--file", file)
			restoring, restoringPeak := run(env.Binary, "restore", w.Name, "--file", file, "--yes")
			compare(fmt.Sprintf("%d MB: snapshot, and tar -cz", megabytes), taking, packing)
			compare(fmt.Sprintf("%d MB: restore, and tar -xz", megabytes), restoring, unpacking)
			fmt.Printf("%d MB: the snapshot's peak is %d MiB, and the restore's %d\n", megabytes, takingPeak, restoringPeak)
		}
	})
}
