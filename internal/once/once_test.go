package once

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

func TestConcurrentCallersShareOneResult(t *testing.T) {
	t.Parallel()
	var cache Cache[string, int]
	var calls atomic.Int64
	var callers sync.WaitGroup
	failure := errors.New("down")
	for range 20 {
		callers.Go(func() {
			_, err := cache.Get(t.Context(), "a", func(context.Context) (int, error) { return int(calls.Add(1)), failure })
			assert.ErrorIs(t, err, failure)
		})
	}
	callers.Wait()
	require.EqualValues(t, 1, calls.Load())
}

func TestOnlyTheFirstResultIsKeptBeyondTheBudget(t *testing.T) {
	t.Parallel()
	var cache Cache[string, int]
	calls := map[string]int{}
	for _, key := range []string{"first", "second", "first", "second"} {
		_, err := cache.Get(t.Context(), key, func(ctx context.Context) (int, error) {
			calls[key]++
			return 0, ram.From(ctx).Reserve(budget + 1)
		})
		require.NoError(t, err)
	}
	require.Equal(t, map[string]int{"first": 1, "second": 2}, calls)
}
