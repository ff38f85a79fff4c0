package vcluster

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// policyLag is how long an admission policy may take to see a namespace's new label.
const policyLag = 2 * time.Second

// checkIngressPolicy refuses to publish Ingresses unless the management cluster confines their hosts
// and their backends. It then brings what the workspace has published before under the same rules.
func (s *starter) checkIngressPolicy(ctx context.Context) error {
	if s.Spec.Cluster.Ingresses == nil {
		return nil
	}
	meta := s.Render.HostMeta("policy-probe")
	if err := s.requireRefusal(ctx, ".ingresses", "publish any host", kube.FromTyped("networking.k8s.io/v1", "Ingress", &networkingv1.Ingress{
		ObjectMeta: meta, Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: "probe.invalid"}}},
	})); err != nil {
		return err
	}
	if err := s.requireRefusal(ctx, ".backends", "point the ingress controller at any address", kube.FromTyped("v1", "Service", &corev1.Service{
		ObjectMeta: meta, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "probe.invalid"},
	})); err != nil {
		return err
	}
	return s.closeBackends(ctx)
}

// requireRefusal fails unless the Helm chart's admission policy whose name has a suffix refuses the dry run of an object.
func (s *starter) requireRefusal(ctx context.Context, policy, otherwise string, probe *kube.Object) error {
	for began, backoff := time.Now(), kube.Backoff(); time.Since(began) < policyLag; {
		_, err := s.Client.Create(ctx, kube.KeyOf(probe), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if refusal := kube.RefusalOf(err); refusal.Cause == kube.HookDenied && strings.HasSuffix(refusal.Name, policy) {
			return nil
		}
		if passedPolicies(err) {
			err = kube.Pause(ctx, backoff())
		}
		if err != nil {
			return err
		}
	}
	return &report.Failure{
		Cause: report.MissingAPI, Object: s.Spec.Cluster.Address,
		Reason: "it has an ingresses block, but the management cluster would let the workspace " + otherwise,
		Remedy: "The operator must install or upgrade provisionerd's Helm chart, which has the admission policy for that.",
	}
}

// passedPolicies says that no admission policy refused a dry run. The quota is asked after them.
func passedPolicies(err error) bool {
	return err == nil || kube.RefusalOf(err).ByQuota()
}

// withdrawIngresses deletes what a cluster published before its template lost the ingresses
// block. The control plane no longer looks after those copies, so they would be served for ever.
func (s *starter) withdrawIngresses(ctx context.Context) error {
	if s.decided.New || s.Spec.Cluster.Ingresses != nil || !s.Spec.Cluster.ConfinesIngresses() {
		return nil
	}
	keys, err := kube.ListKeys(ctx, s.Client, kube.Ingresses.Key(s.Build.Namespace, ""), spec.LabelSynced)
	if apierrors.IsForbidden(err) {
		return nil // A Helm chart that lacks this right lacks the policy too, so nothing was published.
	}
	if err != nil {
		return err
	}
	return s.Write.Delete(ctx, s.Client, apply.Any, keys...)
}
