// Package operate answers the operator's questions: is the installation sound,
// which clusters are there, and which of them has Coder forgotten.
package operate

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Status is the outcome of a check.
type Status string

// The outcomes. Only Failed means that builds cannot work.
const (
	OK      Status = "ok"
	Warning Status = "warn"
	Failed  Status = "fail"
	Skipped Status = "skip"
)

// A Check is one finding of the doctor.
type Check struct {
	Name string `json:"name"`
	// Host names the management cluster, unless it is the default one.
	Host   string `json:"management_cluster,omitempty"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// checkTimeout bounds the checks of one server.
const checkTimeout = 30 * time.Second

// Doctor checks Coder and the management cluster. It removes the pods with which it tries
// NetworkPolicies, so the one trace that it leaves is the connection with which it tries the credential.
func Doctor(ctx context.Context, coder CoderExam, cluster ClusterExam) []Check {
	var ofCoder []Check
	var running sync.WaitGroup
	running.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		ofCoder = coder.run(ctx)
	})
	ofCluster := cluster.run(ctx)
	running.Wait()
	return slices.Concat(ofCoder, ofCluster)
}

func check(name string, status Status, format string, args ...any) Check {
	return Check{Name: name, Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) mend(format string, args ...any) Check {
	c.Remedy = fmt.Sprintf(format, args...)
	return c
}
