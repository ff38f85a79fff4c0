package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RetryOnConflict repeats an attempt while others change its object.
func RetryOnConflict(ctx context.Context, attempt func() error) error {
	for backoff := Eager(); ; {
		if err := attempt(); !IsConflict(err) || Pause(ctx, backoff()) != nil {
			return err
		}
	}
}

// IsConflict says that somebody else changed or created the object first.
func IsConflict(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// IsStatus says that the error is an API server's answer, and not a failure to reach it.
func IsStatus(err error) bool {
	_, ok := errors.AsType[*apierrors.StatusError](err)
	return ok
}

// IgnoreNotFound returns nil for an error that says that the object does not exist.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
