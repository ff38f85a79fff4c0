package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// connect writes a kubeconfig that takes the route of [harness.Env.Route].
func connect(t *scoped, env *harness.Env, w *harness.Workspace, kubeconfig string) {
	args := []string{"kubeconfig", w.Name, "--merge", "--file", kubeconfig}
	if env.Sandbox != nil {
		written := env.Exec(t, nil, env.Binary, args...)
		require.Zero(t, written.Code, written.Stderr)
		return
	}
	tunnel := exec.CommandContext(t.Context(), env.Binary, append(args, "--tunnel")...)
	tunnel.Env = env.Environ(nil)
	messages, err := tunnel.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, tunnel.Start())
	for lines := bufio.NewScanner(messages); !strings.Contains(lines.Text(), "is open"); {
		require.True(t, lines.Scan(), "the tunnel has ended")
	}
}

// BenchmarkSnapshot sets snapshot and restore against tar and gzip in `kubectl exec`, over the same connection.
func BenchmarkSnapshot(b *testing.B) {
	within(b, harness.Options{}, func(t *scoped, env *harness.Env) {
		w := env.Push(t, harness.Minimal().Replace(t, `"1Gi"`, `"10Gi"`)).Workspace(t)
		w.Start(t)
		dir := env.WriteFiles(t, nil)
		kubeconfig, file := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "archive")
		connect(t, env, w, kubeconfig)
		home := w.Run(t, "cd && pwd")

		// run returns a command's time, and its peak memory in MiB. That of the `coder ssh` which it starts is not counted.
		run := func(args ...string) (_ time.Duration, peak float64) {
			command := exec.CommandContext(t.Context(), args[0], args[1:]...)
			command.Env = env.Environ(map[string]string{"KUBECONFIG": kubeconfig, "FILE": file, "DIR": home, "KUBECTL": harness.Tool(t, "kubectl")})
			var said strings.Builder
			command.Stderr = &said
			began, ended := time.Now(), make(chan error)
			require.NoError(t, command.Start())
			go func() { ended <- command.Wait() }()
			for {
				select {
				case err := <-ended:
					require.NoError(t, err, said.String())
					return time.Since(began), peak
				case <-time.After(200 * time.Millisecond):
				}
				// A process that has just ended has no such line.
				if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid)); strings.Contains(string(status), "VmHWM") {
					peak = figure(t, string(status), "VmHWM:") / 1024
				}
			}
		}
		const inPod = `"$KUBECTL" -n coder exec -i deployment/dev -- `
		for _, size := range []struct{ megabytes, rounds int }{{200, rounds}, {2000, 1}} {
			// Programs compress as a home's files do, to about a third.
			w.Run(t, fmt.Sprintf(`cd && rm -rf data && mkdir data && for i in $(seq %d); do head -c 20000000 "$(command -v kubectl)" >data/$i; done`, size.megabytes/20))
			times, peaks := map[string][]time.Duration{}, map[string]float64{}
			measure := func(what string, args ...string) {
				took, peak := run(args...)
				times[what], peaks[what] = append(times[what], took), max(peaks[what], peak)
			}
			for range size.rounds {
				measure("pack", "sh", "-c", inPod+`tar -C "$DIR" -czf - data >"$FILE"`)
				measure("unpack", "sh", "-c", inPod+`sh -c 'cd "$0" && rm -rf data && tar -xzpf - && sync -f .' "$DIR" <"$FILE"`)
				measure("snapshot", env.Binary, "snapshot", w.Name, "--file", file, env.Route())
				measure("restore", env.Binary, "restore", w.Name, "--file", file, "--yes", env.Route())
			}
			compare(fmt.Sprintf("%d MB: snapshot, and tar -cz", size.megabytes), median(times["snapshot"]), median(times["pack"]))
			compare(fmt.Sprintf("%d MB: restore, and tar -xz", size.megabytes), median(times["restore"]), median(times["unpack"]))
			fmt.Printf("%d MB: the restores took %v. The snapshot's peak is %.0f MiB, and the restore's %.0f\n", size.megabytes, times["restore"], peaks["snapshot"], peaks["restore"])
		}
	})
}
