// Package budget bounds the time and memory that a template's expressions may
// take, and stops them when their job is cancelled.
package budget

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
)

// The limits. docs/language.md states them for template authors.
const (
	MaxDepth    = document.MaxDepth
	MaxElements = 20_000
	MaxMixed    = 4_000
	MaxValue    = 32 << 20
	MaxTotal    = 256 << 20
	MaxTime     = 30 * time.Second
	// MaxWait includes what block types spend, as on HTTP requests.
	MaxWait         = 5 * time.Minute
	MaxSources      = 8 << 20
	MaxDeclarations = 50_000
	MaxInstances    = 10_000
	MaxModuleCalls  = 500
	MaxModuleDepth  = 16
	MaxExponent     = document.MaxExponent
)

const (
	// workingCopies is how many times its size it may take to make a value.
	workingCopies = 4
	// resultCopies are an instance's value, what is decoded from it, and what is sent.
	resultCopies = 3
	// reserveAhead spares the pool a call for each value.
	reserveAhead = 256 << 10
)

// Error says which limit a template went past.
type Error struct{ reason string }

func (e *Error) Error() string { return e.reason }

// Exceeded returns an [Error].
func Exceeded(format string, args ...any) error {
	return &Error{reason: fmt.Sprintf(format, args...)}
}

// IsLimit tells a template that went past a limit from a job that ended.
func IsLimit(err error) bool {
	_, own := errors.AsType[*Error](err)
	_, ofText := errors.AsType[*document.LimitError](err)
	return own || ofText || errors.Is(err, ram.ErrLimit)
}

// Meter accounts for one evaluation. It is not safe for concurrent use.
//
// HCL cannot abandon an expression: its loops go on after an error, and try,
// can and conditionals discard errors. So a Meter stops the work by a panic,
// which [Meter.Run] recovers, and panics again at every later use.
type Meter struct {
	// At is the expression that was begun last.
	At hcl.Range
	// Marked, if set, is shown each measured value that holds a mark: every
	// argument, result and element, and so each form that a secret takes.
	Marked func(cty.Value)

	ctx      context.Context
	deadline time.Time
	timer    *time.Timer
	spent    int
	err      error
	group    Size

	// ram holds reserved bytes: what was spent, and room for the largest single step.
	ram                      ram.Account
	reserved, room, retained int
}

// grace is how long work that was told to stop may take to say where it was.
const grace = 2 * time.Second

// Within calls work with a Meter whose time starts now, and returns its result.
//
// One operation of cty cannot be interrupted, and a few take quadratic time. So
// work that does not stop when told is left behind, to end at its next step, and
// Within returns why it was told to.
func Within[T any](ctx context.Context, allowed time.Duration, work func(*Meter) T) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := &Meter{ctx: ctx, deadline: time.Now().Add(allowed), ram: ram.From(ctx).Step()}
	m.timer = time.AfterFunc(allowed, func() { cancel(Exceeded("its expressions take more than %s to evaluate", allowed)) })
	defer m.timer.Stop()

	done := make(chan func() T, 1)
	go func() {
		// A panic belongs to the caller, who can make it fail just one job.
		defer func() {
			if cause := recover(); cause != nil {
				stack := debug.Stack()
				done <- func() T { panic(fmt.Sprintf("%v\n%s", cause, stack)) }
			}
		}()
		result := work(m)
		m.ram.ReleaseAllBut(int64(m.retained))
		done <- func() T { return result }
	}()
	select {
	case result := <-done:
		return result(), nil
	case <-ctx.Done():
	}
	select {
	case result := <-done:
		return result(), nil
	case <-time.After(grace):
		var none T
		return none, context.Cause(ctx)
	}
}

// Context ends when the work is to stop.
func (m *Meter) Context() context.Context { return m.ctx }

// Err returns what stopped the work, if anything did.
func (m *Meter) Err() error { return m.err }

// Run calls work, and returns what stopped it. Other panics pass through.
func (m *Meter) Run(work func()) (err error) {
	defer func() {
		if err = m.err; err != nil {
			_ = recover()
		}
	}()
	m.Step()
	work()
	return nil
}

// Must stops the work if err is not nil.
func (m *Meter) Must(err error) {
	if m.err == nil {
		m.err = err
	}
	if m.err != nil {
		panic(m.err)
	}
}

// Step stops the work if it is cancelled or out of time.
func (m *Meter) Step() {
	if m.ctx.Err() != nil {
		m.Must(context.Cause(m.ctx))
	}
	m.Must(nil)
}

// Wait calls wait with the clock stopped.
func (m *Meter) Wait(wait func()) {
	left := time.Until(m.deadline)
	m.timer.Stop()
	defer func() {
		m.deadline = time.Now().Add(left)
		m.timer.Reset(left)
	}()
	wait()
}

// Expect stops the work if a value that is about to be made is too large. The
// size is a float so that products do not overflow.
func (m *Meter) Expect(bytes float64) {
	if bytes > MaxValue {
		m.Must(errValueSize())
	}
	m.MakeRoom(int(max(0, bytes)) * workingCopies)
}

// MakeRoom waits for memory that one step needs, and then frees.
func (m *Meter) MakeRoom(bytes int) {
	m.room = max(m.room, bytes)
	if lack := m.spent + m.retained + m.room - m.reserved; lack > 0 {
		m.Wait(func() { m.Must(m.ram.Reserve(int64(lack + reserveAhead))) })
		m.reserved += lack + reserveAhead
	}
}

// Retain keeps memory reserved for a value that outlasts the work.
func (m *Meter) Retain(size Size) { m.RetainBytes(resultCopies * size.Bytes) }

// RetainBytes is [Meter.Retain] for memory that is no value.
func (m *Meter) RetainBytes(bytes int) {
	m.retained += bytes
	m.MakeRoom(0)
}

// ExpectElements is [Meter.Expect] for the length of a collection.
func (m *Meter) ExpectElements(count float64) {
	if count > MaxElements {
		m.Must(errElements())
	}
}

// Spend counts bytes against the evaluation's total.
func (m *Meter) Spend(bytes int) {
	if m.spent += bytes; m.spent > MaxTotal {
		m.Must(Exceeded("the template computes more than %d MiB of values in all", MaxTotal>>20))
	}
	m.MakeRoom(0)
}

// Measure returns a value's size, and stops the work if it is past a limit.
func (m *Meter) Measure(value cty.Value) Size {
	m.Step()
	size, err := Measure(value)
	m.Must(err)
	if size.Marked && m.Marked != nil {
		m.Marked(value)
	}
	return size
}

// Keep measures a value and counts it against the total.
func (m *Meter) Keep(value cty.Value) Size {
	size := m.Measure(value)
	m.Spend(size.Bytes)
	return size
}

// Group calls build, which makes one value from parts, and returns their size.
func (m *Meter) Group(build func()) Size {
	outer := m.group
	defer func() { m.group = outer }()
	m.group = Size{}
	build()
	return m.group
}

// Add counts a part of the innermost [Meter.Group], so that a value which grows
// too large is refused before it is put together.
func (m *Meter) Add(part Size) {
	m.group.Bytes += part.Bytes
	m.group.Marked = m.group.Marked || part.Marked
	m.Expect(float64(m.group.Bytes))
}
