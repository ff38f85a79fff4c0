package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodGetsItsOwnGraceUpToTheCutoff(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, c := range map[string]struct {
		own  *int64
		left time.Duration
		want int64
	}{
		"its own":                   {new(int64(60)), 570 * time.Second, 60},
		"Kubernetes' default":       {nil, 570 * time.Second, 30},
		"more than is left":         {new(int64(3600)), 570 * time.Second, 570},
		"never none, when too late": {new(int64(60)), -time.Minute, 1},
		"never none, when asked":    {new(int64(0)), time.Minute, 1},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: c.own}}
		require.Equal(t, c.want, (&Ending{cutoff: now.Add(c.left)}).grace(pod, now), name)
	}
}

func TestTheCutoffLeavesTimeToFinishTheStop(t *testing.T) {
	t.Parallel()
	for deadline, want := range map[time.Duration]time.Duration{10 * time.Minute: 570 * time.Second, 45 * time.Second: 30 * time.Second} {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), deadline)
		require.WithinDuration(t, began.Add(want), NearDeadline(ctx), 5*time.Second)
		cancel()
	}
}

func TestOnlyAPodThatOutlastsItsTimeIsNamed(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for name, c := range map[string]struct {
		given       int64
		end, cutoff time.Duration
		phase       corev1.PodPhase
		want        fate
	}{
		"in its own grace":                {given: 60, end: time.Minute, cutoff: time.Hour, want: inTime},
		"killed at the end of its own":    {given: 60, end: -time.Second, cutoff: -time.Second, want: inTime},
		"shortened, and may still end":    {given: 20, end: time.Second, cutoff: time.Second, want: inTime},
		"shortened, and still running":    {given: 20, end: -time.Second, cutoff: -time.Second, want: cutShort},
		"shortened, and has ended":        {given: 20, end: -time.Second, cutoff: -time.Second, phase: corev1.PodSucceeded, want: inTime},
		"confirmed by its kubelet":        {given: 0, end: -time.Second, cutoff: time.Hour, want: inTime},
		"deleted by another, and in time": {given: 60, end: time.Minute, cutoff: time.Second, want: inTime},
		"deleted by another, and late":    {given: 60, end: time.Minute, cutoff: -time.Second, want: overruns},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(now.Add(c.end))), DeletionGracePeriodSeconds: &c.given},
			Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(60))},
			Status:     corev1.PodStatus{Phase: c.phase},
		}
		require.Equal(t, c.want, fateOf(pod, now, now.Add(c.cutoff)), name)
	}
}
