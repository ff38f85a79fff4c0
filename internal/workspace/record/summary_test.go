package record

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClustersDifferOnlyIfBothAreKnown(t *testing.T) {
	for pair, want := range map[[2]string]bool{{"a", "b"}: true, {"a", "a"}: false, {"", "b"}: false, {"a", ""}: false} {
		require.Equal(t, want, IsAnotherCluster(pair[0], pair[1]), pair)
	}
}
