package check

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// choices holds the values of the types that have a fixed set of them.
var choices = map[reflect.Type]string{
	reflect.TypeFor[corev1.Protocol]():                   "TCP UDP SCTP",
	reflect.TypeFor[corev1.PullPolicy]():                 "Always IfNotPresent Never",
	reflect.TypeFor[corev1.ServiceType]():                "ClusterIP NodePort LoadBalancer ExternalName",
	reflect.TypeFor[corev1.ServiceAffinity]():            "None ClientIP",
	reflect.TypeFor[corev1.URIScheme]():                  "HTTP HTTPS",
	reflect.TypeFor[corev1.DNSPolicy]():                  "ClusterFirst ClusterFirstWithHostNet Default None",
	reflect.TypeFor[corev1.TaintEffect]():                "NoSchedule PreferNoSchedule NoExecute",
	reflect.TypeFor[corev1.NodeSelectorOperator]():       "In NotIn Exists DoesNotExist Gt Lt",
	reflect.TypeFor[corev1.PersistentVolumeAccessMode](): "ReadWriteOnce ReadWriteOncePod ReadWriteMany ReadOnlyMany",
	reflect.TypeFor[corev1.PersistentVolumeMode]():       "Filesystem Block",
	reflect.TypeFor[corev1.SeccompProfileType]():         "RuntimeDefault Unconfined Localhost",
	reflect.TypeFor[corev1.TerminationMessagePolicy]():   "File FallbackToLogsOnError",
	reflect.TypeFor[appsv1.DeploymentStrategyType]():     "RollingUpdate Recreate",
	reflect.TypeFor[appsv1.PodManagementPolicyType]():    "OrderedReady Parallel",
	reflect.TypeFor[batchv1.ConcurrencyPolicy]():         "Allow Forbid Replace",
	reflect.TypeFor[networkingv1.PathType]():             "Exact Prefix ImplementationSpecific",
	reflect.TypeFor[networkingv1.PolicyType]():           "Ingress Egress",
}

// choices finds, at any depth of a typed object, the values that are not among those of their type.
func (f *findings) choices(at *field.Path, value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			f.choices(at, value.Elem())
		}
	case reflect.Slice:
		for i := 0; i < value.Len() && value.Type().Elem().Kind() != reflect.Uint8; i++ {
			f.choices(at.Index(i), value.Index(i))
		}
	case reflect.Struct:
		for member, inner := range value.Fields() {
			switch name, _, _ := strings.Cut(member.Tag.Get("json"), ","); {
			case !member.IsExported() || name == "status" || member.Type == reflect.TypeFor[metav1.ObjectMeta]():
			case name == "":
				f.choices(at, inner)
			default:
				f.choices(at.Child(name), inner)
			}
		}
	case reflect.String:
		if allowed := strings.Fields(choices[value.Type()]); len(allowed) > 0 && value.String() != "" && !slices.Contains(allowed, value.String()) {
			f.refuse(at, "Use "+orList(allowed)+".", "there is no value %.80q", value.String())
		}
	default:
	}
}
