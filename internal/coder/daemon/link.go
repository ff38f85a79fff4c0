package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/retry"
)

type connection = proto.DRPCProvisionerDaemonClient

// errLost marks a call that failed for want of a connection, not by Coder's answer.
var errLost = errors.New("the connection to Coder is lost")

// A link holds a worker's current connection, which comes and goes.
type link struct {
	mu      sync.Mutex
	client  connection
	refusal error
	changed chan struct{}
}

func newLink() *link { return &link{changed: make(chan struct{})} }

// set publishes a new connection, or the reason why there will be none.
func (l *link) set(c connection, refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.client, l.refusal = c, refusal
	close(l.changed)
	l.changed = make(chan struct{})
}

// current returns the open connection, or else errLost or Coder's refusal.
// The channel closes when the answer may differ.
func (l *link) current() (connection, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal != nil {
		return nil, nil, l.refusal
	}
	if l.client == nil {
		return nil, l.changed, errLost
	}
	select {
	case <-l.client.DRPCConn().Closed():
		return nil, l.changed, errLost
	default:
		return l.client, l.changed, nil
	}
}

// wait returns the connection as soon as there is one.
func (l *link) wait(ctx context.Context) (connection, error) {
	for {
		c, changed, err := l.current()
		if !errors.Is(err, errLost) {
			return c, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// once makes a call if there is a connection now.
func (l *link) once(call func(connection) error) error {
	c, _, err := l.current()
	if err != nil {
		return err
	}
	return classify(c, call(c))
}

// persist repeats a call over new connections until Coder answers it, or would
// have given the job up.
func (l *link) persist(ctx context.Context, call func(context.Context, connection) error) error {
	ctx, cancel := context.WithTimeout(ctx, reapedAfter)
	defer cancel()
	for backoff := retry.New(25*time.Millisecond, 2*time.Second); backoff.Wait(ctx); {
		c, err := l.wait(ctx)
		if err != nil {
			return err
		}
		if err := classify(c, call(ctx, c)); !errors.Is(err, errLost) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", errLost, ctx.Err())
}

// classify wraps errLost around an error that is the transport's doing. dRPC
// gives a remote error no type, and a server that shuts down fails its calls
// just before it hangs up, so the connection gets a moment to close.
func classify(c connection, err error) error {
	if err == nil {
		return nil
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		select {
		case <-c.DRPCConn().Closed():
		case <-time.After(500 * time.Millisecond):
			return err
		}
	}
	return fmt.Errorf("%w: %w", errLost, err)
}
