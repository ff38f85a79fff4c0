package operate

import (
	"context"

	"github.com/coder-vcluster/provisionerd/internal/workspace/smoke"
)

// SmokeTest returns a check for each step that the test has taken.
func SmokeTest(ctx context.Context, test smoke.Test) (checks []Check) {
	for _, step := range test.Run(ctx) {
		found := check("smoke test: "+step.Name, OK, "%s", step.Found)
		if step.Err != nil {
			found.Status, found.Detail = Failed, step.Err.Error()
		}
		found.Host = test.Spec.Cluster.Host
		checks = append(checks, found)
	}
	return checks
}
