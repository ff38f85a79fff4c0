package await

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/report"
)

func TestWorkFailsWithItsServersTrouble(t *testing.T) {
	t.Parallel()
	own := errors.New("a mistake of its own")
	hangs := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for name, c := range map[string]struct {
		patience time.Duration
		work     func(context.Context) error
		want     string
	}{
		"a lasting trouble ends the work": {0, hangs, "out of memory"},
		"a timeout gets the cause":        {Forever, func(context.Context) error { return context.DeadlineExceeded }, "out of memory"},
		"another error stays":             {Forever, func(context.Context) error { return own }, own.Error()},
	} {
		health := func() []Trouble { return []Trouble{NewTrouble(report.Crash, "Pod a", "out of memory", "", c.patience)} }
		require.ErrorContains(t, WhileHealthy(t.Context(), report.New(report.Discard), health, c.work), c.want, name)
	}
}
