package await

import (
	"context"
	"errors"
	"sync"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// WhileHealthy runs work that depends on a server, and watches that server's health, which may be nil. It cancels the
// work once a trouble's patience has run out. If the work times out or loses the server, a trouble is given as the cause.
func WhileHealthy(ctx context.Context, reporter *report.Reporter, health func() []Trouble, work func(context.Context) error) error {
	if health == nil {
		return work(ctx)
	}
	watched, cancel := context.WithCancel(ctx)
	defer cancel()
	var fatal error
	var watching sync.WaitGroup
	watching.Go(func() {
		for seen := (sightings{}); fatal == nil && kube.Pause(watched, Tick) == nil; {
			fatal = seen.update(health(), reporter)
		}
		cancel()
	})
	err := work(watched)
	cancel()
	watching.Wait()
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if fatal != nil {
		return fatal
	}
	cause := report.CauseOf(Explain(err))
	if troubles := health(); len(troubles) > 0 && (ctx.Err() != nil || cause == report.Timeout || cause == report.Unreachable) {
		return &troubles[0].Failure
	}
	return err
}
