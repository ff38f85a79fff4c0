package transfer

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBatchesNeedNoMoreRoomThanTheLargerTreeAndOneFile(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var changes []change
		var growth, largest int64
		for i := range 1 + random.IntN(40) {
			c := change{name: strconv.Itoa(i), takes: random.Int64N(4) << 20, yields: random.Int64N(4) << 20}
			changes, growth, largest = append(changes, c), growth+c.takes-c.yields, max(largest, c.takes)
		}
		free := max(growth, 0) + largest + margin
		readings, err := schedule(changes, free, math.MaxInt)
		require.NoError(t, err, seed)
		done := 0
		for _, reading := range readings {
			rest := changes
			for _, files := range reading {
				var takes, yields int64
				for len(files) > 0 {
					require.NotEmpty(t, rest, "a reading goes through the archive once")
					if c := rest[0]; files[c.name] {
						takes, yields, done = takes+c.takes, yields+c.yields, done+1
						delete(files, c.name)
					}
					rest = rest[1:]
				}
				require.LessOrEqual(t, takes, free, seed)
				free += yields - takes
			}
		}
		require.Len(t, changes, done)
	}
}

func TestFilesThatDoNotFitAreRefused(t *testing.T) {
	t.Parallel()
	_, err := schedule([]change{{"/a", 5 << 20, 1 << 20}}, 2<<20+margin, math.MaxInt)
	require.EqualError(t, err, "the files take 5.0 MiB, and there is room for 3.0 MiB")
}
