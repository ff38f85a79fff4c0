package lifecycle

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/snapshot"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// resumePaused resumes what a snapshot or a restore has left paused. One that still runs cannot
// go on anyway, since this start revokes its kubeconfig. A failure here keeps nobody out.
func (s *starter) resumePaused(ctx context.Context) error {
	// The owner's webhooks may have to start first.
	work, cancel := context.WithTimeout(ctx, min(time.Minute, s.Spec.Cluster.Timeouts.Start/4))
	defer cancel()
	owner, err := s.AsOwner(ctx, s.inner)
	if err != nil {
		return err
	}
	inner := snapshot.Cluster{Client: owner.Client, Report: s.Report, Layout: s.Build.Layout}
	err = inner.ResumeLeft(work, func(ctx context.Context, _ metav1.Object) error {
		s.Report.Infof("A snapshot or restore has not come to its end. Resuming what it paused")
		return s.Store.Fence(ctx)
	})
	if err == nil || ctx.Err() != nil || report.CauseOf(err) == report.Superseded {
		return err
	}
	s.Report.Note("What a snapshot or restore paused may still be paused", err.Error(), "The next start, snapshot or restore tries again.")
	return nil
}
