package kube

import (
	"context"
	"errors"
	"regexp"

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

// Refusal is what a message of Kubernetes says. Events and conditions have only the text, and one status code serves
// many causes. No other code matches these texts.
type Refusal struct {
	Cause Cause
	// Name is that of the webhook, policy, quota, user or level of Pod Security, as far as the cause has one.
	Name string
	// LacksObject says that something was not found, whatever the cause.
	LacksObject bool
}

// Cause is why Kubernetes has refused a request.
type Cause int

// The causes that the provisioner tells apart.
const (
	Unclassified Cause = iota
	// WebhookMissing is a webhook whose Service does not exist, and WebhookDown one whose server does not answer.
	WebhookMissing
	WebhookDown
	// HookDenied is the verdict of an admission webhook or policy.
	HookDenied
	ConversionFailed
	// QuotaUncounted is a quota that was just made, and so refuses everything.
	QuotaUncounted
	QuotaExceeded
	OutsideLimitRange
	PodSecurity
	// NoRight is a refusal by RBAC.
	NoRight
	NoServiceAccount
	// OutsideSchema is an applied object that does not fit its kind. The API server answers that with a 500.
	OutsideSchema
	// RepeatedEntries is an applied object with two entries of one key in a list, which a plain create accepts.
	RepeatedEntries
	// Allocated is a port or an address that another Service holds. It is reported as an invalid field.
	Allocated
	Immutable
	// Forbidden is any other refusal of an object.
	Forbidden
)

// patterns holds the texts of Kubernetes 1.30 to 1.34 and of vcluster's syncer. The first that matches counts, and its group is the name.
var patterns = []struct {
	cause Cause
	*regexp.Regexp
}{
	{WebhookMissing, regexp.MustCompile(`(?s)failed calling webhook "([^"]+)".*service "[^"]+" not found`)},
	{WebhookDown, regexp.MustCompile(`failed calling webhook "([^"]+)"`)},
	{HookDenied, regexp.MustCompile(`webhook "([^"]+)"`)},
	{HookDenied, regexp.MustCompile(`[pP]olicy '([^']+)'`)},
	{ConversionFailed, regexp.MustCompile(`conversion webhook for ()`)},
	{QuotaUncounted, regexp.MustCompile(`status unknown for quota()`)},
	{QuotaExceeded, regexp.MustCompile(`(?:exceeded|failed) quota(?:: )?([a-z0-9.-]*)`)},
	{OutsideLimitRange, regexp.MustCompile(`(?:usage per \w+ is|limit to request ratio per|must be less than or equal to \S+ limit)()`)},
	{PodSecurity, regexp.MustCompile(`(?i)\bpod ?security\b(?: ")?(\w*)`)},
	{NoRight, regexp.MustCompile(`User "([^"]*)"`)},
	{NoRight, regexp.MustCompile(`RBAC permissions not currently held()`)},
	{NoServiceAccount, regexp.MustCompile(`(?i)serviceaccounts? "[^"]*" not found()`)},
	{RepeatedEntries, regexp.MustCompile(`(?s)failed to create typed patch.*duplicate entries for key()`)},
	{OutsideSchema, regexp.MustCompile(`failed to create typed patch()`)},
	{Allocated, regexp.MustCompile(`already allocated()`)},
	{Immutable, regexp.MustCompile(`immutable()`)},
	{Forbidden, regexp.MustCompile(`(?i)(?:forbidden|is invalid|denied)()`)},
}

var notFound = regexp.MustCompile(`(?i)not found`)

// Classify reads a message of Kubernetes.
func Classify(message string) Refusal {
	refusal := Refusal{LacksObject: notFound.MatchString(message)}
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(message); match != nil {
			refusal.Cause, refusal.Name = pattern.cause, match[1]
			break
		}
	}
	return refusal
}

// RefusalOf classifies an API server's answer. Any other error, and nil, is [Unclassified].
func RefusalOf(err error) Refusal {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return Classify(status.Error())
	}
	return Refusal{}
}

// ByHook says that an admission webhook or policy is the cause.
func (r Refusal) ByHook() bool {
	return r.Cause == WebhookMissing || r.Cause == WebhookDown || r.Cause == HookDenied
}

// ByQuota says that a quota is the cause. Quotas are asked last, so the object has passed all other admission.
func (r Refusal) ByQuota() bool { return r.Cause == QuotaUncounted || r.Cause == QuotaExceeded }
