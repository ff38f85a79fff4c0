package await

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// The waits take their time from the standard library, whose clock synctest drives.
func TestAWaitBearsEachTroubleForItsPatience(t *testing.T) {
	t.Parallel()
	const deadline = 10 * time.Minute
	for name, c := range map[string]struct {
		patience, lasts, returns time.Duration
		// failure is part of the error, and warned says whether the trouble reaches the log.
		failure string
		warned  bool
	}{
		"it passes before anybody is told": {patience: Short, lasts: 2 * time.Second, returns: 2 * time.Second},
		"it passes just in time":           {patience: Long, lasts: Long, returns: Long, warned: true},
		"it outlasts its patience":         {patience: Short, lasts: time.Hour, returns: Short, failure: "Pod a: no image", warned: true},
		"it has no patience":               {lasts: time.Hour, failure: "Pod a: no image"},
		"it may heal, and does not":        {patience: Forever, lasts: time.Hour, returns: deadline, failure: "Timed out after 10m0s waiting for the pod:\nPod a: no image", warned: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				watcher, reporter, began := kube.NewWatcher(ctx), report.New(report.Discard), time.Now()
				defer watcher.Stop()
				err := Until(ctx, reporter, watcher, "the pod", func() (Progress, error) {
					if time.Since(began) >= c.lasts {
						return Progress{Done: true}, nil
					}
					return Progress{Troubles: []Trouble{NewTrouble(report.Image, "Pod a", "no image", "", c.patience)}}, nil
				})
				require.Equal(t, c.returns, time.Since(began))
				require.Equal(t, c.warned, len(reporter.Warnings()) > 0)
				if c.failure == "" {
					require.NoError(t, err)
					return
				}
				require.ErrorContains(t, err, c.failure)
				require.Equal(t, report.Image, report.CauseOf(err))
			})
		})
	}
}

func TestATimeoutNamesTheTroubleThatItsLastLookMissed(t *testing.T) {
	t.Parallel()
	const deadline = time.Minute
	for name, c := range map[string]struct {
		lasts        time.Duration
		hangs, named bool
	}{
		"the last look hangs":        {lasts: deadline / 2, hangs: true, named: true},
		"the pod was just replaced":  {lasts: deadline - time.Second, named: true},
		"the trouble has long ended": {lasts: deadline / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				watcher, began := kube.NewWatcher(ctx), time.Now()
				defer watcher.Stop()
				err := Until(ctx, report.New(report.Discard), watcher, "the pod", func() (Progress, error) {
					if time.Since(began) < c.lasts {
						return Progress{Troubles: []Trouble{NewTrouble(report.Image, "Pod a", "no image", "", Forever)}}, nil
					}
					if c.hangs {
						<-ctx.Done()
					}
					return Progress{}, ctx.Err()
				})
				require.ErrorContains(t, err, "Timed out")
				require.Equal(t, c.named, strings.Contains(err.Error(), "Pod a: no image"), err)
			})
		})
	}
}
