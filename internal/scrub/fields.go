package scrub

import (
	"reflect"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// isKubernetesField says whether a key is a word of Kubernetes' own API. That is
// nobody's secret, and a message without such words would explain nothing.
func isKubernetesField(key string) bool {
	names := kubernetesFields()
	return names.has(key)
}

var kubernetesFields = sync.OnceValue(func() set[string] {
	var names set[string]
	var seen set[reflect.Type]
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(t.Elem())
		case reflect.Struct:
			if !seen.add(t) {
				return
			}
			for member := range t.Fields() {
				name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
				names.add(name)
				visit(member.Type)
			}
		}
	}
	for _, object := range []any{
		corev1.ConfigMap{}, corev1.Secret{}, corev1.Service{}, corev1.ServiceAccount{}, corev1.List{},
		appsv1.Deployment{}, appsv1.StatefulSet{}, appsv1.DaemonSet{}, batchv1.CronJob{},
		networkingv1.Ingress{}, networkingv1.NetworkPolicy{}, rbacv1.Role{}, rbacv1.RoleBinding{},
	} {
		visit(reflect.TypeOf(object))
	}
	for _, resource := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceStorage} {
		names.add(string(resource))
	}
	return names
})
