package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The resources of Cluster API and its provider.
var (
	Clusters     = schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: "clusters"}
	VClusters    = schema.GroupVersionResource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha1", Resource: "vclusters"}
	ResourceSets = schema.GroupVersionResource{Group: "addons.cluster.x-k8s.io", Version: "v1beta2", Resource: "clusterresourcesets"}
)

// HomeClaim is the entry of [Workspace.Identity] for the volume "home".
const HomeClaim = "PersistentVolumeClaim/home-x-coder-x-workspace"

// Serves says whether the management cluster has a resource.
func (e *Env) Serves(t T, resource schema.GroupVersionResource) bool {
	t.Helper()
	_, err := e.Host.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{Limit: 1})
	if !apierrors.IsNotFound(err) {
		must(t, err)
	}
	return err == nil
}

// Objects lists a resource in the workspace's host namespace. One that the cluster lacks has no objects.
func (w *Workspace) Objects(t T, resource schema.GroupVersionResource) []unstructured.Unstructured {
	t.Helper()
	list, err := w.env.Host.Dynamic.Resource(resource).Namespace(w.Namespace).List(t.Context(), metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(t, err)
	return list.Items
}

// Identity returns the UIDs of the host's objects that hold the workspace's data, by kind and name.
func (w *Workspace) Identity(t T) map[string]types.UID {
	t.Helper()
	uids := map[string]types.UID{}
	for _, resource := range []schema.GroupVersionResource{Clusters, VClusters, appsv1.SchemeGroupVersion.WithResource("statefulsets"), corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")} {
		for _, object := range w.Objects(t, resource) {
			uids[object.GetKind()+"/"+object.GetName()] = object.GetUID()
		}
	}
	return uids
}

// AgentPods lists the host's copies of the workspace_pods that have not ended.
func (w *Workspace) AgentPods(t T) []corev1.Pod {
	t.Helper()
	return slices.DeleteFunc(w.env.Host.Pods(t, w.Namespace), func(pod corev1.Pod) bool {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return ended || pod.Labels["provisionerd/pod"] == ""
	})
}

// DeliveredByResourceSet says that the agent "dev" is in the cluster, and that the provisioner has never written it.
func (w *Workspace) DeliveredByResourceSet(t T) bool {
	t.Helper()
	agent, err := w.Inner(t).AppsV1().Deployments("coder").Get(t.Context(), "dev", metav1.GetOptions{})
	must(t, err)
	return !slices.ContainsFunc(agent.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "provisionerd" })
}

// Probe makes a request that only an authenticated administrator may make.
func (c *Cluster) Probe(ctx context.Context) error {
	_, err := c.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

// AwaitRefusal waits until the API server no longer knows the client. It caches a token for 10 s.
func (c *Cluster) AwaitRefusal(t T) {
	t.Helper()
	Eventually(t, func(ctx context.Context) error {
		switch err := c.Probe(ctx); {
		case apierrors.IsUnauthorized(err):
			return nil
		case err == nil:
			return errors.New("the credential still works")
		default:
			return fmt.Errorf("the credential is still known: %w", err)
		}
	})
}

// AwaitHostPods waits until the workspace's host namespace has so many pods.
func (w *Workspace) AwaitHostPods(t T, count int) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		if pods := w.env.Host.Pods(t, w.Namespace); len(pods) != count {
			return fmt.Errorf("the namespace has %d pods", len(pods))
		}
		return nil
	})
}

// AwaitAgentLog waits until the agent's container has printed a text.
func (w *Workspace) AwaitAgentLog(t T, text string) {
	t.Helper()
	Eventually(t, func(ctx context.Context) error {
		log, err := w.env.Host.CoreV1().Pods(w.Namespace).GetLogs(w.AgentPods(t)[0].Name, &corev1.PodLogOptions{Container: "dev"}).DoRaw(ctx)
		if err == nil && !strings.Contains(string(log), text) {
			return fmt.Errorf("the agent's log is:\n%s", log)
		}
		return err
	})
}
