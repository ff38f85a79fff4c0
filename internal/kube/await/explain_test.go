package await

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

func TestAFailedRequestGetsACauseAndARemedy(t *testing.T) {
	t.Parallel()
	forbidden := func(why string) error {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "a", errors.New(why))
	}
	for name, c := range map[string]struct {
		group  string
		err    error
		cause  report.Cause
		remedy string
	}{
		"no Cluster API":                   {"cluster.x-k8s.io", kube.ErrNotServed, report.MissingAPI, "must install Cluster API"},
		"no Gateway API":                   {"gateway.networking.k8s.io", kube.ErrNotServed, report.MissingAPI, "TLSRoute CRD"},
		"a manifest's unknown kind":        {"example.com", kube.ErrNotServed, report.MissingAPI, "add the CRD"},
		"a missing right":                  {"apps", forbidden(`User "a" cannot create resource`), report.Permission, "must grant"},
		"a right that cannot be passed on": {"apps", forbidden("attempting to grant RBAC permissions not currently held"), report.Permission, "must grant"},
		"expired credentials":              {"apps", apierrors.NewUnauthorized(""), report.Permission, "must renew"},
		"a full quota":                     {"apps", forbidden("exceeded quota: a"), report.Quota, "raise quota"},
		"an admission policy":              {"apps", forbidden("denied by a policy"), report.Rejected, "the policy that refuses it"},
		"an immutable field":               {"apps", apierrors.NewBadRequest("field is immutable"), report.Rejected, "a new name"},
		"the deadline":                     {"apps", context.DeadlineExceeded, report.Timeout, "timeouts block"},
		"a server that is down":            {"apps", apierrors.NewServiceUnavailable("down"), report.Unreachable, "API server is up"},
		"a webhook that is down":           {"cluster.x-k8s.io", apierrors.NewInternalError(errors.New(`failed calling webhook "a.b": connection refused`)), report.Unreachable, "the controller that serves it"},
		"no answer":                        {"apps", errors.New("no route to host"), report.Unreachable, "API server is up"},
	} {
		t.Run(name, func(t *testing.T) {
			var failure *report.Failure
			require.ErrorAs(t, Explain(&kube.Error{Key: kube.KindOf(c.group+"/v1", "Thing").Key("coder", "a"), Err: c.err}), &failure)
			require.Equal(t, "Thing coder/a", failure.Object)
			require.Equal(t, c.cause, failure.Cause)
			require.Contains(t, failure.Remedy, c.remedy)
			require.ErrorIs(t, failure, c.err)
		})
	}
}

func TestOtherErrorsAreLeftAsTheyAre(t *testing.T) {
	t.Parallel()
	for _, err := range []error{
		nil, errors.New("not from a request"),
		&kube.Error{Key: kube.Pods.Key("coder", "a"), Err: context.Canceled},
		&report.Failure{Cause: report.Data, Reason: "exceeded quota"},
	} {
		require.Equal(t, err, Explain(err))
	}
}
