// Package once shares the results of slow work among jobs that ask the same question.
package once

import (
	"context"
	"sync"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

const (
	// budget bounds what a cache keeps after its first result. Further results are made again for whoever asks.
	budget = 64 << 20
	// minCost is what a result counts for if its work has reserved less.
	minCost = 256 << 10
)

// Cache keeps results, and errors too. It is safe for concurrent use, and the zero value is ready.
type Cache[K comparable, V any] struct {
	// pool is apart from the callers'. Work could otherwise wait for memory that is held by a job that waits for the work.
	pool ram.Pool

	mu      sync.Mutex
	results map[K]func() (V, error)
	kept    int64
}

// Get returns the result for a key. The first caller's work makes it, and the others wait for that.
func (c *Cache[K, V]) Get(ctx context.Context, key K, work func(context.Context) (V, error)) (V, error) {
	c.mu.Lock()
	result, found := c.results[key]
	if !found {
		result = sync.OnceValues(func() (V, error) {
			account := c.pool.Open(func() {})
			defer account.Release()
			value, err := work(ram.With(ctx, account))
			c.keepOrForget(key, max(account.Held(), minCost))
			return value, err
		})
		if c.results == nil {
			c.results = map[K]func() (V, error){}
		}
		c.results[key] = result
	}
	c.mu.Unlock()
	return result()
}

func (c *Cache[K, V]) keepOrForget(key K, cost int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept > 0 && c.kept+cost > budget {
		delete(c.results, key)
		return
	}
	c.kept += cost
}
