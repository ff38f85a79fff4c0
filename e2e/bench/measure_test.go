package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

// scoped runs its cleanups before the Env that they need is gone.
type scoped struct {
	*testing.B
	cleanups []func()
}

func (s *scoped) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func within(b *testing.B, options harness.Options, f func(*scoped, *harness.Env)) {
	b.Helper()
	options.Progress = io.Discard
	require.NoError(b, harness.Run(context.Background(), options, func(env *harness.Env) {
		s := &scoped{B: b}
		defer func() {
			for _, cleanup := range slices.Backward(s.cleanups) {
				cleanup()
			}
		}()
		f(s, env)
	}))
	b.ReportMetric(0, "ns/op")
}

func instantly() harness.Options { return harness.Options{Sandbox: true, Stack: sandbox.Instant} }

func took(report coder.Report) time.Duration { return report.Ended.Sub(report.Queued) }

// rounds is how often a slow measurement is repeated.
const rounds = 3

func median[T cmp.Ordered](all []T) T { return slices.Sorted(slices.Values(all))[len(all)/2] }

// compare prints two figures, and how many times the second goes into the first.
func compare(what string, first, second time.Duration) {
	fmt.Printf("%-44s %10s %10s %7.2fx\n", what, first.Round(100*time.Microsecond), second.Round(100*time.Microsecond), float64(first)/float64(second))
}

// cpu returns the time that a process has used, with its finished children.
func cpu(t *scoped, pid int) (used time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	for _, field := range strings.Fields(rest)[11:15] {
		ticks, err := strconv.Atoi(field)
		require.NoError(t, err)
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}

// figure returns the number that follows a name at the start of a line.
func figure(t *scoped, text, name string) float64 {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindStringSubmatch(text)
	require.NotNil(t, match, name)
	number, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return number
}

// mebibytes reads VmRSS, or its peak VmHWM.
func mebibytes(t *scoped, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	return figure(t, string(status), field+":") / 1024
}
