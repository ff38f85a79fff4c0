package await

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const raiseTimeout = "Try again, or allow more time in the workspace_cluster's timeouts block."

// Explain gives a failed request its cause and a remedy.
func Explain(err error) error {
	if _, explained := errors.AsType[*report.Failure](err); explained || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	failure := &report.Failure{Reason: err.Error(), Err: err}
	var key kube.Key
	if request, ok := errors.AsType[*kube.Error](err); ok {
		key = request.Key
		failure.Object, failure.Reason = key.String(), request.Err.Error()
	}
	switch refusal := kube.RefusalOf(err); {
	case errors.Is(err, kube.ErrNotServed):
		failure.Cause, failure.Remedy = report.MissingAPI, installAdvice(key.Group)
		failure.Reason = fmt.Sprintf("the cluster has no such kind in %s; its CRD is missing", key.GroupVersion())
	case refusal.Cause == kube.NoRight && strings.HasSuffix(refusal.Name, ":"+spec.TemplateAccount):
		failure.Cause, failure.Remedy = report.Template, "In an existing cluster a template has only the owner's role, admin. Remove this object, or have the operator aggregate its kind to that role."
	case refusal.Cause == kube.NoRight:
		failure.Cause, failure.Remedy = report.Permission, "The operator must grant the provisioner this permission; `provisionerd doctor` lists those that it lacks."
	case apierrors.IsUnauthorized(err):
		failure.Cause, failure.Remedy = report.Permission, "The operator must renew the provisioner's Kubernetes credentials."
	case refusal.Cause == kube.QuotaExceeded:
		failure.Cause, failure.Remedy = report.Quota, quotaAdvice
	case refusal.Cause == kube.Immutable:
		failure.Cause, failure.Remedy = report.Rejected, "Restore the field, or give the object a new name in the template. "+
			"The new object starts empty, and the old one is deleted unless it is a claim, a volume, a namespace or a CRD."
	case refusal.Cause == kube.WebhookDown || refusal.Cause == kube.WebhookMissing || refusal.Cause == kube.ConversionFailed:
		failure.Cause, failure.Remedy = report.Unreachable, "The API server answers, but that webhook does not. Check the pods of the controller that serves it, then try again."
	case errors.Is(err, context.DeadlineExceeded):
		failure.Cause, failure.Remedy = report.Timeout, raiseTimeout
	case kube.Transient(err) || key.Kind != "" && apierrors.ReasonForError(err) == "" && !kube.IsStatus(err):
		failure.Cause, failure.Remedy = report.Unreachable, "Check that the Kubernetes API server is up and that the provisioner can reach it, then try again."
	case kube.IsStatus(err):
		failure.Cause, failure.Remedy = report.Rejected, "Correct the object in the template, or the policy that refuses it."
	default:
		return err
	}
	return failure
}

func installAdvice(group string) string {
	switch group {
	case "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io":
		return "The operator must install Cluster API and the cluster's provider. A vcluster needs neither with --installer builtin; see docs/clusters.md."
	case "addons.cluster.x-k8s.io":
		return "The operator must install Cluster API with ClusterResourceSets, before Cluster API 1.10 with EXP_CLUSTER_RESOURCE_SET=true."
	case "gateway.networking.k8s.io":
		return "The operator must install the Gateway API's TLSRoute CRD, or the template use another type of expose."
	case "projectcontour.io":
		return "The operator must install Contour, or the template use another type of expose."
	}
	return "Check apiVersion and kind, or add the CRD to a workspace_manifest."
}
