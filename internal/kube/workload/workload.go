// Package workload finds the pods and claims that Kubernetes objects bring about,
// and works out what they take of a quota. It does no I/O.
package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Pods is a group of pods that are made from one template.
type Pods struct {
	Template *corev1.PodTemplateSpec
	// Path leads to the template in its object. It is empty for a Pod.
	Path []string
	// Count is how many run at a time, and Surge how many more do during an update.
	Count, Surge int64
	// Claims are those that a StatefulSet makes for each pod.
	Claims []corev1.PersistentVolumeClaim
	// Selector is nil for a kind that needs none, and empty if the object has left it out.
	Selector *metav1.LabelSelector
	// RestartPolicies lists those that the kind allows.
	RestartPolicies []corev1.RestartPolicy
}

// Deployment describes the pods of a Deployment with one replica that is replaced when it changes, as an agent's is.
func Deployment(template *corev1.PodTemplateSpec) Pods {
	return Pods{Template: template, Count: 1, RestartPolicies: []corev1.RestartPolicy{corev1.RestartPolicyAlways}}
}

// OfObject is [Of] for an object as it was written. It decodes no object of another kind.
func OfObject(object *unstructured.Unstructured) (Pods, bool) {
	if _, runsPods := Of(New(object.GroupVersionKind())); !runsPods {
		return Pods{}, false
	}
	return Of(Typed(object))
}

// Of returns the pods of an object, if it is of one of Kubernetes' own workload kinds.
func Of(object runtime.Object) (Pods, bool) {
	replicated := func(template *corev1.PodTemplateSpec, replicas *int32, selector *metav1.LabelSelector) Pods {
		pods := Deployment(template)
		pods.Path, pods.Count = []string{"spec", "template"}, int64(max(ptr.Deref(replicas, 1), 0))
		pods.Selector = new(ptr.Deref(selector, metav1.LabelSelector{}))
		return pods
	}
	job := func(spec *batchv1.JobSpec, path ...string) Pods {
		return Pods{
			Template: &spec.Template, Path: slices.Concat(path, []string{"spec", "template"}), Count: int64(max(ptr.Deref(spec.Parallelism, 1), 0)),
			RestartPolicies: []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure},
		}
	}
	switch object := object.(type) {
	case *corev1.Pod:
		return Pods{
			Template: &corev1.PodTemplateSpec{ObjectMeta: object.ObjectMeta, Spec: object.Spec}, Count: 1,
			RestartPolicies: []corev1.RestartPolicy{corev1.RestartPolicyAlways, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure},
		}, true
	case *appsv1.Deployment:
		pods := replicated(&object.Spec.Template, object.Spec.Replicas, object.Spec.Selector)
		pods.Surge = surge(object.Spec.Strategy, pods.Count)
		return pods, true
	case *appsv1.ReplicaSet:
		return replicated(&object.Spec.Template, object.Spec.Replicas, object.Spec.Selector), true
	case *appsv1.StatefulSet:
		pods := replicated(&object.Spec.Template, object.Spec.Replicas, object.Spec.Selector)
		pods.Claims = object.Spec.VolumeClaimTemplates
		return pods, true
	case *appsv1.DaemonSet:
		// How many nodes there will be is not known.
		return replicated(&object.Spec.Template, nil, object.Spec.Selector), true
	case *batchv1.Job:
		return job(&object.Spec), true
	case *batchv1.CronJob:
		return job(&object.Spec.JobTemplate.Spec, "spec", "jobTemplate"), true
	}
	return Pods{}, false
}

func surge(strategy appsv1.DeploymentStrategy, replicas int64) int64 {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	most := intstr.ValueOrDefault(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxSurge, intstr.FromString("25%"))
	// The API server refuses a value that cannot be scaled.
	extra, _ := intstr.GetScaledValueFromIntOrPercent(most, int(replicas), true)
	return min(max(int64(extra), 0), replicas)
}
