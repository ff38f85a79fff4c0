// Package ram shares the process's memory among its jobs. A job reserves an
// estimate before it allocates, and waits while other jobs hold too much.
package ram

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Four jobs reserve at most 4 × perJob + shared + MaxJob, which is 640 MiB. The
// rest of the chart's 1 GiB is for the program, and for garbage.
const (
	// perJob is what any job gets at once. Ordinary ones need no more.
	perJob = 16 << 20
	// shared is what all jobs together get beyond that.
	shared = 192 << 20
	// MaxJob is what one job at a time may grow to.
	MaxJob = 384 << 20
)

// ErrLimit refuses a job that no amount of waiting would make room for.
var ErrLimit = fmt.Errorf("the job needs more than %d MiB of memory", MaxJob>>20)

// Pool is the memory of one process. The zero value is ready for use.
//
// When the shared part runs out, one job becomes the large one, which never
// waits. So some job can always finish, and free what the others wait for.
type Pool struct {
	mu sync.Mutex
	// used is how much of the shared part is held. The large job does not count.
	used  int64
	large *job
	// freed is closed when memory is released. It is nil while nobody waits.
	freed chan struct{}
}

// job is guarded by its pool's lock.
type job struct {
	pool   *Pool
	held   int64
	notify func()

	// waiters counts goroutines, since a job fetches several modules at once.
	waiters      int
	waitingSince time.Time
	waited       time.Duration
}

// Open returns a new job's account. waiting is called if the job has to wait, once.
func (p *Pool) Open(waiting func()) Account {
	return Account{ctx: context.Background(), entry: &entry{job: &job{pool: p, notify: sync.OnceFunc(waiting)}}}
}

func beyondOwn(held int64) int64 { return max(0, held-perJob) }

// resize sets what a job holds, and reports false if there is no room for that now.
func (p *Pool) resize(j *job, held int64) bool {
	others, wasLarge := p.used, p.large == j
	if !wasLarge {
		others -= beyondOwn(j.held)
	}
	switch {
	case others+beyondOwn(held) <= shared:
		p.used = others + beyondOwn(held)
		if p.large == j {
			p.large = nil
		}
	case p.large == nil || p.large == j:
		p.used, p.large = others, j
	default:
		return false
	}
	if (held < j.held || wasLarge && p.large == nil) && p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
	j.held = held
	return true
}

// wait returns when memory was released. The caller holds the lock, which is given up meanwhile.
func (p *Pool) wait(ctx context.Context, j *job) error {
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	freed := p.freed
	if j.waiters++; j.waiters == 1 {
		j.waitingSince = time.Now()
	}
	p.mu.Unlock()
	j.notify()
	select {
	case <-freed:
	case <-ctx.Done():
	}
	p.mu.Lock()
	if j.waiters--; j.waiters == 0 {
		j.waited += time.Since(j.waitingSince)
	}
	return context.Cause(ctx)
}

// reserve adds to an entry. It reports whether that made its job the large one.
func (p *Pool) reserve(ctx context.Context, e *entry, bytes int64) (becameLarge bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		wasLarge := p.large == e.job
		switch {
		case e.isReleased():
			return false, context.Canceled // Work that was left behind must not hold memory for ever.
		case bytes > MaxJob-e.job.held:
			return false, ErrLimit
		case p.resize(e.job, e.job.held+bytes):
			for part := e; part != nil; part = part.parent {
				part.held += bytes
			}
			return !wasLarge && p.large == e.job, nil
		}
		if err := p.wait(ctx, e.job); err != nil {
			return false, err
		}
	}
}

func (p *Pool) release(e *entry, keep int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.isReleased() {
		return
	}
	freed := max(0, e.held-keep)
	for part := e; part != nil; part = part.parent {
		part.held -= freed
	}
	e.released = true
	p.resize(e.job, e.job.held-freed)
}
