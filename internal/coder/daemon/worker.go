package daemon

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/provisionerd/proto"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/retry"
)

const (
	// maxBackoff is the longest pause between attempts to connect or to get a job.
	maxBackoff = 5 * time.Second
	// dialTimeout bounds one attempt to connect.
	dialTimeout = 30 * time.Second
	// withdrawTimeout is how long Coder may take to confirm that it has no job for
	// a worker that drains.
	withdrawTimeout = 15 * time.Second
)

// A worker is one row in Coder's list of daemons: a connection, and one job at a time.
type worker struct {
	daemon      *Daemon
	name        string
	log         slog.Logger
	link        *link
	provisioner sdkproto.DRPCProvisionerClient
	// patience ends when a drain has waited long enough for the running job.
	patience context.Context
}

// run takes jobs until accepting ends. The connection outlives it, to report the last job.
func (w *worker) run(accepting context.Context) error {
	ctx, hangUp := context.WithCancel(context.WithoutCancel(accepting))
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		w.stayConnected(ctx)
	}()
	defer func() {
		hangUp()
		<-hungUp
	}()

	for backoff := newBackoff(); backoff.Wait(accepting) && accepting.Err() == nil; {
		c, err := w.link.wait(accepting)
		if refusal := (*RefusedError)(nil); errors.As(err, &refusal) {
			return refusal
		} else if err != nil {
			continue
		}
		job, err := acquire(accepting, c)
		if err = classify(c, err); err != nil && !errors.Is(err, errLost) {
			w.log.Warn(ctx, "cannot get a job from Coder; retrying", slog.F("error", err.Error()))
		}
		if job.GetJobId() != "" {
			w.runJob(ctx, job)
			backoff.Reset()
		}
	}
	return nil
}

// acquire waits for a job. When accepting ends it withdraws the request, but
// still awaits the answer: Coder may have just assigned a job, which no other
// daemon would then run.
func acquire(accepting context.Context, c connection) (*proto.AcquiredJob, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(accepting))
	defer cancel()
	stream, err := c.AcquireJobWithCancel(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(accepting, func() {
		defer cancel()
		_ = stream.Send(&proto.CancelAcquire{}) // Recv reports a broken stream.
		select {
		case <-ctx.Done():
		case <-time.After(withdrawTimeout):
		}
	})()
	return stream.Recv()
}

// stayConnected keeps the link supplied until ctx ends or Coder refuses.
func (w *worker) stayConnected(ctx context.Context) {
	var refusedSince time.Time
	for backoff := newBackoff(); backoff.Wait(ctx); {
		dialing, cancel := context.WithTimeout(ctx, dialTimeout)
		c, err := w.daemon.opts.Dial(dialing, w.name)
		cancel()
		if _, refused := errors.AsType[*RefusedError](err); !refused {
			refusedSince = time.Time{}
		} else if refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		switch {
		case err == nil:
			began := time.Now()
			w.hold(ctx, c)
			if time.Since(began) > maxBackoff {
				backoff.Reset()
			}
		case ctx.Err() != nil:
		case w.daemon.isFinal(err, time.Since(refusedSince)):
			w.link.set(nil, err)
			return
		default:
			w.daemon.outageLog.Do(func() { w.daemon.opts.Logger.Warn(ctx, err.Error()+"; retrying") })
		}
	}
}

// hold offers a connection for as long as it and ctx last.
func (w *worker) hold(ctx context.Context, c connection) {
	defer c.DRPCConn().Close()
	w.daemon.everConnected.Store(true)
	w.daemon.connected.Add(1)
	defer w.daemon.connected.Add(-1)
	w.link.set(c, nil)
	// Coder's documentation tells operators to look for these words.
	w.log.Info(ctx, "successfully connected to coderd")
	select {
	case <-ctx.Done():
	case <-c.DRPCConn().Closed():
		w.log.Warn(ctx, "lost the connection to Coder; reconnecting")
	}
}

// isFinal tells whether an error of the dialer ends the daemon. An address that was Coder's and is not now is an ingress
// whose back end restarts. While its database fails over, Coder refuses a credential that it has accepted before.
func (d *Daemon) isFinal(err error, refusedFor time.Duration) bool {
	refusal, refused := errors.AsType[*RefusedError](err)
	return refused && (!d.everConnected.Load() || refusal.Reason != NotCoder && refusedFor >= reapedAfter)
}

func newBackoff() *retry.Retrier {
	backoff := retry.New(50*time.Millisecond, maxBackoff)
	backoff.Jitter = 0.1
	return backoff
}

// maxName is the size of the column in which Coder stores a daemon's name.
const maxName = 64

// WorkerNames returns a name for each of n workers. Coder knows a daemon by its
// name and expects it to run one job at a time, so no two workers share one.
func WorkerNames(base string, n int) ([]string, error) {
	if n < 1 {
		return nil, fmt.Errorf("--concurrency is %d: it must be at least 1", n)
	}
	if strings.ContainsFunc(base, notNameRune) || strings.Trim(base, "-") == "" {
		return nil, fmt.Errorf("%q cannot name a daemon: give --name with letters, digits and hyphens", base)
	}
	names := make([]string, n)
	for i := range names {
		name := base
		if n > 1 {
			name += "-" + strconv.Itoa(i+1)
		}
		// The end is what tells two pods of one Deployment apart.
		names[i] = strings.TrimLeft(name[max(0, len(name)-maxName):], "-")
	}
	return names, nil
}

// NameFromHost makes a daemon's name of a host name.
func NameFromHost(hostname string) string {
	short, _, _ := strings.Cut(hostname, ".")
	return strings.Join(strings.FieldsFunc(short, notNameRune), "-")
}

func notNameRune(r rune) bool {
	return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
