package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestWhichHoldersFenceOffABuild(t *testing.T) {
	t.Parallel()
	began := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	earlier, later := began.Add(-time.Minute), began.Add(time.Minute)
	build := &Build{Build: spec.Build{ID: "this"}, Serial: 3, Began: began}
	for name, c := range map[string]struct {
		holder Holder
		want   bool
	}{
		"none":                                {Holder{}, false},
		"the previous build":                  {Holder{BuildID: "other", Serial: 3, Began: earlier}, false},
		"the previous build, on a fast clock": {Holder{BuildID: "other", Serial: 3, Began: later}, false},
		"an older build whose state Coder never got": {Holder{BuildID: "other", Serial: 4, Began: earlier}, false},
		"this build, in another process":             {Holder{BuildID: "this", Serial: 4, Began: later}, false},
		"a newer build":                              {Holder{BuildID: "other", Serial: 4, Began: later}, true},
	} {
		require.Equal(t, c.want, c.holder.isNewerThan(build), name)
	}
}
