package converge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

const (
	// quiet is how long a trouble lasts before it is logged. Many pass sooner.
	quiet = 3 * time.Second
	// reminder is how often a wait says that it goes on.
	reminder = 30 * time.Second
	// tick is how often a wait looks at the clock.
	tick = 250 * time.Millisecond
	// forever is the patience for a trouble that may heal.
	forever = time.Duration(math.MaxInt64)
)

// trouble is something in the way of a wait.
type trouble struct {
	report.Failure
	// patience is how long it may last before the build fails.
	patience time.Duration
}

// outlook is what a wait sees at one moment.
type outlook struct {
	done     bool
	troubles []trouble
}

// await looks whenever the watcher's views change, until look is done.
func (w *Workspace) await(ctx context.Context, watcher *kube.Watcher, what string, look func() (outlook, error)) error {
	return w.awaitUnlessCutOff(ctx, watcher, what, forever, look)
}

// awaitUnlessCutOff is [Workspace.await], but gives up when the views have been failing for a time.
func (w *Workspace) awaitUnlessCutOff(ctx context.Context, watcher *kube.Watcher, what string, patience time.Duration, look func() (outlook, error)) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	began := time.Now()
	var spoke time.Time
	var now outlook
	seen := sightings{}
	for {
		current, err := watcher.Status()
		switch {
		case current:
			if now, err = look(); err != nil && ctx.Err() == nil {
				return err
			}
			if now.done && err == nil {
				return nil
			}
		case err != nil && ctx.Err() == nil:
			now = outlook{troubles: []trouble{watchTrouble(err, patience)}}
		}
		if err := seen.judge(now.troubles, w.report); err != nil {
			return err
		}
		switch {
		case spoke.IsZero() && (current || time.Since(began) >= tick):
			w.report.Infof("Waiting for %s", what)
			spoke = time.Now()
		case !spoke.IsZero() && time.Since(spoke) >= reminder:
			w.report.Infof("Still waiting for %s (%s)", what, time.Since(began).Round(time.Second))
			spoke = time.Now()
		}
		select {
		case <-watcher.Changed():
		case <-ticker.C:
		case <-ctx.Done():
			return ended(ctx.Err(), what, time.Since(began), now.troubles)
		}
	}
}

// sightings holds when each present trouble began.
type sightings map[sighting]time.Time

// sighting leaves out the reason, whose wording changes while a trouble lasts.
type sighting struct {
	object   string
	cause    report.Cause
	patience time.Duration
}

func (s *sightings) judge(troubles []trouble, reporter *report.Reporter) error {
	present := sightings{}
	for _, t := range troubles {
		id := sighting{t.Object, t.Cause, t.patience}
		since, known := (*s)[id]
		if !known {
			since = time.Now()
		}
		present[id] = since
		if time.Since(since) >= t.patience {
			return &t.Failure
		}
		if time.Since(since) >= quiet {
			reporter.Warnf("%s: %s", t.Object, strings.TrimSpace(t.Reason))
		}
	}
	*s = present
	return nil
}

func watchTrouble(err error, patience time.Duration) trouble {
	t := trouble{Failure: report.Failure{Cause: report.Unreachable, Reason: err.Error()}, patience: patience}
	if failure, ok := errors.AsType[*report.Failure](explain(err)); ok {
		t.Failure = *failure
	}
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || errors.Is(err, kube.ErrNotServed) {
		// An API server that has just started refuses for a moment.
		t.patience = briefly
	}
	return t
}

func ended(err error, what string, waited time.Duration, troubles []trouble) error {
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("while waiting for %s: %w", what, err)
	}
	failure := &report.Failure{
		Cause: report.Timeout, Err: err, Remedy: raiseTimeout,
		Reason: fmt.Sprintf("Timed out after %s waiting for %s", waited.Round(time.Second), what),
	}
	if len(troubles) > 0 {
		failure.Cause = troubles[0].Cause
		failure.Reason += ":"
		for _, t := range troubles {
			failure.Reason += "\n" + t.Error()
		}
	}
	return failure
}

// awaitGone waits until an object has been deleted. blockers tells why it has not.
func awaitGone[T any](ctx context.Context, w *Workspace, client *kube.Client, key kube.Key, blockers func(*T) []trouble) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[T](watcher, client, key, "")
	return w.await(ctx, watcher, key.String()+" to be deleted", func() (outlook, error) {
		if object := view.Get(key.Name); object != nil {
			return outlook{troubles: blockers(object)}, nil
		}
		return outlook{done: true}, nil
	})
}
