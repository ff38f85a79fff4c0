package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Digests are stored, and another one for the same value would restart every pod.
func TestADigestIsTheStartOfTheSHA256OfJSON(t *testing.T) {
	t.Parallel()
	// printf '{"a":1,"b":2}' | sha256sum
	require.Equal(t, "43258cff78", Digest(map[string]int{"b": 2, "a": 1}))
}
