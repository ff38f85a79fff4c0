package report

import (
	"context"
	"errors"
	"strings"
)

// Cause sorts failures for the operator's metrics.
type Cause string

// The causes of a failed job.
const (
	Template    Cause = "template"
	State       Cause = "state"
	Data        Cause = "data"
	Foreign     Cause = "foreign"
	Superseded  Cause = "superseded"
	Permission  Cause = "permission"
	MissingAPI  Cause = "missing_api"
	Unreachable Cause = "unreachable"
	Rejected    Cause = "rejected"
	Helm        Cause = "helm"
	Image       Cause = "image"
	Crash       Cause = "crash"
	Quota       Cause = "quota"
	Storage     Cause = "storage"
	Scheduling  Cause = "scheduling"
	Blocked     Cause = "blocked"
	Timeout     Cause = "timeout"
	Canceled    Cause = "canceled"
	Internal    Cause = "internal"
)

// Failure tells the person who meets it what failed, why, and what to do.
type Failure struct { //nolint:errname // It is also a value that waits collect, before any is an error.
	Cause  Cause
	Object string
	Reason string
	Remedy string
	// Err is the underlying error, if there is one.
	Err error
}

func (f *Failure) Error() string {
	text := strings.TrimRight(f.Reason, ". \n")
	if f.Object != "" {
		text = f.Object + ": " + text
	}
	return strings.TrimSpace(text + ". " + f.Remedy)
}

func (f *Failure) Unwrap() error { return f.Err }

// CauseOf returns the cause of a job's error.
func CauseOf(err error) Cause {
	if errors.Is(err, context.Canceled) {
		return Canceled
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Cause
	}
	return Internal
}
