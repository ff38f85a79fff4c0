package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLongNoteKeepsItsObjectAndItsCause(t *testing.T) {
	require.Equal(t, "one line", shorten("one\n  line", 10))
	require.Equal(t, "Job ä … cause", shorten("Job ä: "+strings.Repeat("x", 100)+" cause", 10))
}
