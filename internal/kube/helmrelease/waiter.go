package helmrelease

import (
	"context"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// waiter waits for what Helm waits for. Unlike Helm's own it says what is in the way, and gives up on what cannot heal.
type waiter struct {
	*session
	hooksOnly bool
}

func (w waiter) Wait(resources helmkube.ResourceList, timeout time.Duration) error {
	return w.await(resources, timeout, false)
}

func (w waiter) WaitWithJobs(resources helmkube.ResourceList, timeout time.Duration) error {
	return w.await(resources, timeout, true)
}

func (w waiter) await(resources helmkube.ResourceList, timeout time.Duration, jobs bool) error {
	waits := map[kube.Key]spec.Wait{}
	for _, info := range resources {
		switch key := keyOf(info); kube.KindOf(key.GroupVersion().String(), key.Kind) {
		case "apiextensions.k8s.io/v1 CustomResourceDefinition":
			waits[key] = spec.Wait{Conditions: []spec.Condition{{Type: "Established", Status: "True"}}}
		case kube.Pods, kube.Claims, kube.Services, kube.Deployments, kube.StatefulSets, kube.DaemonSets:
			if !w.hooksOnly {
				waits[key] = spec.Wait{Ready: true}
			}
		case kube.Jobs:
			if jobs && !w.hooksOnly {
				waits[key] = spec.Wait{Ready: true}
			}
		}
	}
	return await.Objects(w.ctx, w.Report, w.inner.Client, "the objects of "+w.name.String(), timeout, waits)
}

// WatchUntilReady waits for a hook to end.
func (w waiter) WatchUntilReady(resources helmkube.ResourceList, timeout time.Duration) error {
	for _, info := range resources {
		key := keyOf(info)
		if key.Kind != kube.Jobs.Name() && key.Kind != kube.Pods.Name() {
			continue
		}
		ended := map[kube.Key]spec.Wait{key: {Ready: true, Phases: []corev1.PodPhase{corev1.PodSucceeded}}}
		if err := await.Objects(w.ctx, w.Report, w.inner.Client, "the hook "+key.String(), timeout, ended); err != nil {
			return hookFailure(info, err)
		}
	}
	return nil
}

// WaitForDelete waits only for hooks, which Helm is about to make again.
func (w waiter) WaitForDelete(resources helmkube.ResourceList, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(w.ctx, timeout)
	defer cancel()
	for _, info := range resources {
		key := keyOf(info)
		if hookOf(info) == "" {
			continue
		}
		if live, err := w.inner.Get(ctx, key); err == nil && live == nil {
			continue
		}
		if err := await.Gone(ctx, w.Report, w.inner.Client, key, func(object *metav1.PartialObjectMetadata) []await.Trouble {
			return await.FinalizerTroubles(key.Kind, object, "")
		}); err != nil {
			return hookFailure(info, err)
		}
	}
	return nil
}
