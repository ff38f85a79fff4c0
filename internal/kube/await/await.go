// Package await waits for Kubernetes objects, and explains what is in the way: in
// the log while it waits, and in the error when it gives up.
package await

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

const (
	// LogAfter is how long a trouble lasts before it is logged. Many pass sooner.
	LogAfter = 3 * time.Second
	// reminder is how often a wait says that it goes on.
	reminder = 30 * time.Second
	// Tick is how often a wait looks at the clock.
	Tick = 250 * time.Millisecond
	// Short is the patience for a trouble that will not heal by itself. Even such a one
	// is tolerated for a moment, since it may date from before this build's change.
	Short = 5 * time.Second
	// Long is the patience for a trouble that is unlikely to heal by itself.
	Long = 20 * time.Second
	// Forever is the patience for a trouble that may heal.
	Forever = time.Duration(math.MaxInt64)
)

// Trouble is something in the way of a wait.
type Trouble struct { //nolint:errname // It becomes an error only when its patience runs out.
	report.Failure
	// Patience is how long it may last before the build fails.
	Patience time.Duration
	// Refusal is what Kubernetes has said of it, if anything.
	Refusal kube.Refusal
}

// Progress is what a wait sees at one moment.
type Progress struct {
	Done     bool
	Troubles []Trouble
}

// Until calls look whenever the watcher's views change, until it reports that the wait is done.
func Until(ctx context.Context, reporter *report.Reporter, watcher *kube.Watcher, what string, look func() (Progress, error)) error {
	return UntilOrCutOff(ctx, reporter, watcher, what, Forever, look)
}

// UntilOrCutOff is [Until], but gives up once the watches have been failing for longer than patience.
func UntilOrCutOff(ctx context.Context, reporter *report.Reporter, watcher *kube.Watcher, what string, patience time.Duration, look func() (Progress, error)) error {
	ticker := time.NewTicker(Tick)
	defer ticker.Stop()
	began := time.Now()
	var spoke, troubled time.Time
	var now, latest Progress
	seen := sightings{}
	for {
		current, err := watcher.Status()
		switch {
		case current:
			if now, err = look(); err != nil && ctx.Err() == nil {
				return err
			}
			if now.Done && err == nil {
				return nil
			}
		case err != nil && ctx.Err() == nil:
			now = Progress{Troubles: []Trouble{watchTrouble(err, patience)}}
		}
		if err := seen.update(now.Troubles, reporter); err != nil {
			return err
		}
		// A look that the deadline cuts short sees no trouble, nor does one at a pod that was just replaced.
		if len(now.Troubles) > 0 || ctx.Err() == nil && time.Since(troubled) > Short {
			latest, troubled = now, time.Now()
		}
		switch {
		case spoke.IsZero() && (current || time.Since(began) >= Tick):
			reporter.Infof("Waiting for %s", what)
			spoke = time.Now()
		case !spoke.IsZero() && time.Since(spoke) >= reminder:
			reporter.Infof("Still waiting for %s (%s)", what, time.Since(began).Round(time.Second))
			spoke = time.Now()
		}
		select {
		case <-watcher.Changed():
		case <-ticker.C:
		case <-ctx.Done():
			return timedOut(ctx.Err(), what, time.Since(began), latest.Troubles)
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

func (s *sightings) update(troubles []Trouble, reporter *report.Reporter) error {
	present := sightings{}
	for _, t := range troubles {
		id := sighting{t.Object, t.Cause, t.Patience}
		since, known := (*s)[id]
		if !known {
			since = time.Now()
		}
		present[id] = since
		if time.Since(since) >= t.Patience {
			return &t.Failure
		}
		if time.Since(since) >= LogAfter {
			reporter.Warnf("%s: %s", t.Object, strings.TrimSpace(t.Reason))
		}
	}
	*s = present
	return nil
}

func watchTrouble(err error, patience time.Duration) Trouble {
	t := Trouble{Failure: report.Failure{Cause: report.Unreachable, Reason: err.Error()}, Patience: patience}
	if failure, ok := errors.AsType[*report.Failure](Explain(err)); ok {
		t.Failure = *failure
	}
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || errors.Is(err, kube.ErrNotServed) {
		// An API server that has just started refuses for a moment.
		t.Patience = Short
	}
	return t
}

func timedOut(err error, what string, waited time.Duration, troubles []Trouble) error {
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

// Gone waits until an object has been deleted. blockers tells why it has not.
func Gone[T any](ctx context.Context, reporter *report.Reporter, client *kube.Client, key kube.Key, blockers func(*T) []Trouble) error {
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	view := kube.Watch[T](watcher, client, key, "")
	return Until(ctx, reporter, watcher, key.String()+" to be deleted", func() (Progress, error) {
		if object := view.Get(key.Name); object != nil {
			return Progress{Troubles: blockers(object)}, nil
		}
		return Progress{Done: true}, nil
	})
}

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
