package spares

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// namespaces stands in for an API server whose requests take a random time. A name stays taken after its deletion.
type namespaces struct {
	mu     sync.Mutex
	random *rand.Rand
	spares []Spare
	names  map[string]bool
}

func (n *namespaces) request(handle func()) {
	n.mu.Lock()
	delay := time.Duration(n.random.Int64N(int64(time.Second)))
	n.mu.Unlock()
	time.Sleep(delay)
	n.mu.Lock()
	defer n.mu.Unlock()
	handle()
}

type poolShelf struct {
	*namespaces
	pool string
}

func (s poolShelf) List(context.Context) (all []Spare, _ error) {
	s.request(func() { all = slices.Clone(s.spares) })
	return all, nil
}

func (s poolShelf) create(_ context.Context, id string) (made bool, _ error) {
	s.request(func() {
		if made = !s.names[id]; made {
			s.names[id], s.spares = true, append(s.spares, Spare{ID: id, Pool: s.pool})
		}
	})
	return made, nil
}

func (s poolShelf) withdraw(_ context.Context, id string) error {
	s.request(func() { s.spares = slices.DeleteFunc(s.spares, func(spare Spare) bool { return spare.ID == id }) })
	return nil
}

func TestFillsAtOnceMakeNeitherTooManyNorTooFew(t *testing.T) {
	const fills, wanted = 12, 4
	for name, c := range map[string]struct {
		pools, total, want int
		skew               time.Duration
	}{
		"one pool":                        {1, 10, wanted, 0},
		"one pool, and clocks that stray": {1, 10, wanted, time.Minute},
		"pools that exceed the cap":       {3, 10, 10, 0},
		"the same with such clocks":       {3, 10, 10, time.Hour},
	} {
		for seed := range uint64(25) {
			synctest.Test(t, func(t *testing.T) {
				server := &namespaces{random: rand.New(rand.NewPCG(seed, 0)), names: map[string]bool{}}
				var running sync.WaitGroup
				kept := map[string]int{}
				for i := range fills {
					pool := fmt.Sprint(i % c.pools)
					running.Go(func() {
						l := limits{inPool: func(spare Spare) bool { return spare.Pool == pool }, wanted: wanted, total: c.total}
						for {
							id, err := reserve(t.Context(), poolShelf{server, pool}, l, func() time.Time { return time.Now().Add(time.Duration(i) * c.skew) })
							if !assert.NoError(t, err) || id == "" {
								return
							}
							server.request(func() { kept[pool]++ })
						}
					})
				}
				running.Wait()
				total := 0
				for _, count := range kept {
					require.LessOrEqual(t, count, wanted, "%s, seed %d", name, seed)
					total += count
				}
				require.LessOrEqual(t, total, c.want, "%s, seed %d", name, seed)
				// A pool may find the cap reached by another pool's namespace that is then withdrawn. Its next fill makes up for that.
				require.GreaterOrEqual(t, total, c.want-(c.pools-1), "%s, seed %d", name, seed)
				require.Len(t, server.spares, total, "%s, seed %d", name, seed)
			})
		}
	}
}
