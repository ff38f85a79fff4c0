package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// outage is how long a request is retried: enough for an API server to restart.
	outage = 45 * time.Second
	// attemptTimeout ends a request that a dead connection would block for ever.
	attemptTimeout = 35 * time.Second
)

// Backoff returns the pauses between attempts at something that should soon work.
func Backoff() wait.DelayFunc {
	return wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 7, Cap: time.Second}.DelayFunc()
}

// Eager returns the pauses between attempts that a healthy server turned down
// for coming a moment too early or too late.
func Eager() wait.DelayFunc {
	return wait.Backoff{Duration: time.Millisecond, Factor: 3, Jitter: 0.2, Steps: 8, Cap: time.Second}.DelayFunc()
}

// Pause waits for a while, and returns early with the context's error.
func Pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// Transient says whether the same request may succeed if sent again.
func Transient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError && RefusalOf(err).Cause != OutsideSchema
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	}
	_, network := errors.AsType[*url.Error](err)
	return network || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsConnectionReset(err) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsProbableEOF(err)
}

type outageKey struct{}

// OnOutage returns a context under which requests call notify when they have
// been failing for some seconds.
func OnOutage(ctx context.Context, notify func(error)) context.Context {
	return context.WithValue(ctx, outageKey{}, notify)
}

type serverRetriesKey struct{}

// WithoutServerRetries returns a context under which a server's own error, such as a
// webhook that it cannot call, is returned at once. The caller decides how long to bear it.
func WithoutServerRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, serverRetriesKey{}, false)
}

func isServerError(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Code >= http.StatusInternalServerError
}

func retry(ctx context.Context, send func(context.Context) error) error {
	began, backoff := time.Now(), Backoff()
	notify, _ := ctx.Value(outageKey{}).(func(error))
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := send(attempt)
		cancel()
		if err == nil || ctx.Err() != nil || !Transient(err) || time.Since(began) > outage {
			return err
		}
		if isServerError(err) && ctx.Value(serverRetriesKey{}) != nil {
			return err
		}
		if notify != nil && time.Since(began) > 2*time.Second {
			notify(err)
			notify = nil
		}
		if stopped := Pause(ctx, backoff()); stopped != nil {
			return errors.Join(err, stopped)
		}
	}
}
