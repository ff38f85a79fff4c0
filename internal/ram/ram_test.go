package ram

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fullPool returns a pool with no room left, and the account of its large job.
func fullPool(t *testing.T) (*Pool, Account) {
	pool := &Pool{}
	require.NoError(t, pool.Open(t.FailNow).Reserve(perJob+shared))
	large := pool.Open(t.FailNow)
	require.NoError(t, large.Reserve(MaxJob))
	return pool, large
}

func TestASmallJobNeverWaitsAndAVastOneIsRefusedAtOnce(t *testing.T) {
	pool, _ := fullPool(t)
	require.NoError(t, pool.Open(t.FailNow).Reserve(perJob))
	require.ErrorIs(t, pool.Open(t.FailNow).Reserve(MaxJob+1), ErrLimit)
	_, err := io.ReadAll(pool.Open(t.FailNow).Reader(strings.NewReader("ab"), MaxJob))
	require.ErrorIs(t, err, ErrLimit)
}

func TestWaitingForMemoryStopsTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, large := fullPool(t)
		told, late := 0, errors.New("late")
		ctx, cancel := WithTimeout(With(t.Context(), pool.Open(func() { told++ })), time.Minute, late)
		defer cancel()
		began := time.Now()
		time.AfterFunc(time.Hour, large.Release)
		require.NoError(t, From(ctx).Reserve(MaxJob))
		require.Equal(t, 1, told)
		<-ctx.Done()
		require.Equal(t, late, context.Cause(ctx))
		require.Equal(t, time.Hour+time.Minute, time.Since(began))
	})
}

func TestACancelEndsTheWait(t *testing.T) {
	pool, _ := fullPool(t)
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, From(With(ctx, pool.Open(cancel))).Reserve(MaxJob), context.Canceled)
}

func TestAStepLeavesOnlyItsResult(t *testing.T) {
	job := (&Pool{}).Open(t.FailNow)
	step := job.Step()
	abandoned := step.Step()
	require.NoError(t, abandoned.Reserve(MaxJob))
	step.ReleaseAllBut(1)
	step.Release()
	require.Error(t, abandoned.Reserve(1))
	require.ErrorIs(t, job.Reserve(MaxJob), ErrLimit)
	require.NoError(t, job.Reserve(MaxJob-1))
}

func TestAnyJobsFinishWithinThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobs = 8
		var (
			pool  Pool
			group sync.WaitGroup
			mu    sync.Mutex
			total int64
		)
		count := func(bytes int64) {
			mu.Lock()
			defer mu.Unlock()
			total += bytes
			assert.LessOrEqual(t, total, int64(jobs*perJob+shared+MaxJob))
		}
		for seed := range uint64(jobs) {
			group.Go(func() {
				random, account, held := rand.New(rand.NewPCG(seed, 1)), pool.Open(func() {}), int64(0)
				for range 8 {
					bytes := random.Int64N(MaxJob / 8)
					assert.NoError(t, account.Reserve(bytes))
					count(bytes)
					held += bytes
					time.Sleep(time.Duration(random.IntN(1000)))
				}
				count(-held)
				account.Release()
			})
		}
		group.Wait()
		require.Zero(t, pool.used)
		require.Nil(t, pool.large)
	})
}
