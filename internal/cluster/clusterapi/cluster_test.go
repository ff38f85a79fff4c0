package clusterapi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

func TestAClusterAsYoungAsTheLastBuildWasMadeByIt(t *testing.T) {
	t.Parallel()
	began := time.Date(2026, 1, 2, 3, 4, 5, 600_000_000, time.UTC)
	for age, want := range map[time.Duration]bool{0: true, -time.Minute: true, time.Minute: false} {
		cluster := &metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(began.Add(-age).Truncate(time.Second))}
		require.Equal(t, want, MadeByLastBuild(cluster, record.Holder{Began: began}), age)
		require.False(t, MadeByLastBuild(cluster, record.Holder{}))
	}
}
