package ram

import (
	"context"
	"io"
	"runtime/debug"
	"time"
)

// Account is what a job, or one of its steps, has reserved. It is safe for
// concurrent use. The zero value belongs to no pool, and grants everything.
type Account struct {
	// ctx ends the account's waits.
	ctx   context.Context
	entry *entry
}

type entry struct {
	job    *job
	parent *entry
	// held includes what the entry's steps hold.
	held     int64
	released bool
}

func (e *entry) isReleased() bool { return e != nil && (e.released || e.parent.isReleased()) }

type contextKey struct{}

// With returns a context whose work reserves on the account.
func With(ctx context.Context, account Account) context.Context {
	return context.WithValue(ctx, contextKey{}, account.entry)
}

// From returns a context's account, which waits for as long as the context lasts.
func From(ctx context.Context) Account {
	e, _ := ctx.Value(contextKey{}).(*entry)
	return Account{ctx: ctx, entry: e}
}

// Reserve waits until the job may allocate so many more bytes. It fails with
// [ErrLimit], or with the cause of the context's end.
func (a Account) Reserve(bytes int64) error {
	if a.entry == nil || bytes <= 0 {
		return nil
	}
	becameLarge, err := a.entry.job.pool.reserve(a.ctx, a.entry, bytes)
	if becameLarge {
		// Go would keep for minutes what the previous large job left, and a child process cannot use that.
		debug.FreeOSMemory()
	}
	return err
}

// Left returns how many more bytes the job may reserve.
func (a Account) Left() int64 {
	if a.entry == nil {
		return MaxJob
	}
	j := a.entry.job
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	return MaxJob - j.held
}

// Held returns how many bytes the job has reserved.
func (a Account) Held() int64 { return MaxJob - a.Left() }

// Step returns an account for work that frees most of its memory before the job ends.
func (a Account) Step() Account {
	if a.entry != nil {
		a.entry = &entry{job: a.entry.job, parent: a.entry}
	}
	return a
}

// Release ends the account, and frees all that it holds.
func (a Account) Release() { a.ReleaseAllBut(0) }

// ReleaseAllBut ends a step. What its result takes stays reserved, on the
// account that the step came from. Later releases do nothing.
func (a Account) ReleaseAllBut(bytes int64) {
	if a.entry != nil {
		a.entry.job.pool.release(a.entry, bytes)
	}
}

// Reader reserves so many bytes for each that is read.
func (a Account) Reader(r io.Reader, cost int64) io.Reader { return &reader{r, a, cost} }

type reader struct {
	io.Reader
	account Account
	cost    int64
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if refusal := r.account.Reserve(int64(n) * r.cost); refusal != nil {
		return n, refusal
	}
	return n, err
}

// waited returns how long the job has waited for memory so far.
func (a Account) waited() time.Duration {
	if a.entry == nil {
		return 0
	}
	j := a.entry.job
	j.pool.mu.Lock()
	defer j.pool.mu.Unlock()
	if j.waiters > 0 {
		return j.waited + time.Since(j.waitingSince)
	}
	return j.waited
}

// WithTimeout is [context.WithTimeoutCause] on a clock that stands still while
// the job waits for memory, which is no fault of the work that is timed.
func WithTimeout(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	const shortestNap = 10 * time.Millisecond
	account := From(ctx)
	deadline := time.Now().Add(limit - account.waited())
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for left := limit; left > 0; left = time.Until(deadline) + account.waited() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(left, shortestNap)):
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}
