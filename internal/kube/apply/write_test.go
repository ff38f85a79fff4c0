package apply

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestAStampedObjectNamesItsBuildAndTheVersionThatWasRead(t *testing.T) {
	t.Parallel()
	writer := Writer{Build: &record.Build{Build: spec.Build{ID: "this"}}}
	const start = "---\n{apiVersion: v1, kind: Secret, metadata: {name: a, "
	live := objectOf(t, start+"resourceVersion: '7'}}")
	for given, want := range map[string]string{
		"{}":                                "{provisionerd/build: this}",
		"null":                              "{provisionerd/build: this}",
		"{provisionerd/build: older, a: b}": "{provisionerd/build: this, a: b}",
	} {
		object := objectOf(t, start+"annotations: "+given+"}}")
		before := object.DeepCopy()
		require.Equal(t, objectOf(t, start+"resourceVersion: '7', annotations: "+want+"}}"), writer.Stamped(object, live), given)
		require.Equal(t, before, object, "a retry stamps the same object again")
	}
}
