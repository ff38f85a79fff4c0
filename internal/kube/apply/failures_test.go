package apply

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

func TestWhichFailuresAreWaitedOut(t *testing.T) {
	t.Parallel()
	definition := objectOf(t, "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: example.com, names: {kind: Database}}}")
	webhook := func(cause string) error {
		return apierrors.NewInternalError(errors.New(`failed calling webhook "a": ` + cause))
	}
	for name, c := range map[string]struct {
		kind string
		err  error
		want time.Duration
	}{
		"a kind that the manifest defines": {"Database", kube.ErrNotServed, definitionLag},
		"a kind that nothing defines":      {"Queue", kube.ErrNotServed, 0},
		"an object that is being deleted":  {"Database", errBeingDeleted, await.Long},
		"a webhook that is starting":       {"Database", webhook("connection refused"), WebhookPatience},
		"a webhook with no Service":        {"Database", webhook(`service "a" not found`), await.LogAfter},
		"a bad object":                     {"Database", apierrors.NewBadRequest("no"), 0},
	} {
		failed := failedObject{key: kube.KindOf("example.com/v1", c.kind).Key("", "a"), err: c.err}
		require.Equal(t, c.want, patienceFor(failed, []*kube.Object{definition}), name)
	}
}

func TestOnlyALenientStartGoesOnAndOnlyWithoutOneObject(t *testing.T) {
	t.Parallel()
	key := kube.Secrets.Key("default", "a")
	for name, c := range map[string]struct {
		err     error
		skipped bool
	}{
		"refused by the server":        {apierrors.NewBadRequest("no"), true},
		"somebody else's":              {&report.Failure{Cause: report.Foreign}, true},
		"out of its share of the time": {fmt.Errorf("apply: %w", context.DeadlineExceeded), true},
		"a newer build has begun":      {&report.Failure{Cause: report.Superseded}, false},
		"the connection is lost":       {errors.New("connection reset"), false},
	} {
		t.Run(name, func(t *testing.T) {
			failed := []failedObject{{key: key, err: c.err}}
			require.ErrorIs(t, (&Inventory{}).tolerate(t.Context(), failed, "applied"), c.err)

			lenient := &Inventory{Lenient: true, Report: report.New(report.Discard)}
			require.Equal(t, c.skipped, lenient.tolerate(t.Context(), failed, "applied") == nil)
			require.Equal(t, c.skipped, lenient.Skipped[key])
		})
	}
}

func TestOnlyAMalformedObjectIsBlamedOnTheTemplate(t *testing.T) {
	t.Parallel()
	invalid := func(detail string) error {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", field.ErrorList{field.Invalid(field.NewPath("spec"), "a", detail)})
	}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"a bad value":               {invalid("unsupported value"), true},
		"an unknown field":          {apierrors.NewInternalError(errors.New("failed to create typed patch object: .spec.a: field not declared in schema")), true},
		"a port that another holds": {invalid("provided port is already allocated"), false},
		"the owner's policy":        {invalid("ValidatingAdmissionPolicy 'mine' with binding 'all' denied request"), false},
		"a full quota":              {apierrors.NewForbidden(schema.GroupResource{}, "web", errors.New("exceeded quota")), false},
		"no error":                  {nil, false},
	} {
		require.Equal(t, c.want, isMalformed(c.err), name)
	}
}
