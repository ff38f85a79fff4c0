package kubernetes

import (
	"reflect"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	networkingv1beta1 "k8s.io/api/networking/v1beta1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// kind is one of the provider's resource types.
type kind struct {
	// names leaves out the prefix.
	names      []string
	apiVersion string
	empty      runtime.Object
	// clusterWide says that its objects have no namespace.
	clusterWide bool
	// waitFlag names the argument that makes a start wait for the object, and waits is its default.
	waitFlag string
	waits    bool
	// timeout is the default of the timeouts block.
	timeout time.Duration
	// options are more arguments that do not go into the object as they are.
	options map[string]cty.Type
}

func both(name string) []string { return []string{name, name + "_v1"} }

// kinds lists the resource types. A further one is a line here, and needs more only where the provider departs from client-go.
func kinds() []kind {
	const core, apps, batch, network, rbac = "v1", "apps/v1", "batch/v1", "networking.k8s.io/v1", "rbac.authorization.k8s.io/v1"
	const rollout, balancer = "wait_for_rollout", "wait_for_load_balancer"
	texts := cty.Map(cty.String)
	return []kind{
		{names: both("pod"), apiVersion: core, empty: &corev1.Pod{}, timeout: 5 * time.Minute, options: map[string]cty.Type{"target_state": cty.List(cty.String)}},
		{names: both("deployment"), apiVersion: apps, empty: &appsv1.Deployment{}, waitFlag: rollout, waits: true, timeout: 10 * time.Minute},
		{names: both("stateful_set"), apiVersion: apps, empty: &appsv1.StatefulSet{}, waitFlag: rollout, waits: true, timeout: 10 * time.Minute},
		{names: []string{"daemonset", "daemon_set_v1"}, apiVersion: apps, empty: &appsv1.DaemonSet{}, waitFlag: rollout, waits: true, timeout: 10 * time.Minute},
		{names: both("job"), apiVersion: batch, empty: &batchv1.Job{}, waitFlag: "wait_for_completion", waits: true, timeout: time.Minute},
		{names: both("cron_job"), apiVersion: batch, empty: &batchv1.CronJob{}},
		{names: both("persistent_volume_claim"), apiVersion: core, empty: &corev1.PersistentVolumeClaim{}, waitFlag: "wait_until_bound", waits: true, timeout: 5 * time.Minute},
		{names: both("service"), apiVersion: core, empty: &corev1.Service{}, waitFlag: balancer, waits: true, timeout: 10 * time.Minute},
		{names: []string{"ingress_v1"}, apiVersion: network, empty: &networkingv1.Ingress{}, waitFlag: balancer, timeout: 20 * time.Minute},
		{names: []string{"ingress"}, apiVersion: network, empty: &networkingv1beta1.Ingress{}, waitFlag: balancer, timeout: 20 * time.Minute},
		{names: both("network_policy"), apiVersion: network, empty: &networkingv1.NetworkPolicy{}},
		{names: both("config_map"), apiVersion: core, empty: &corev1.ConfigMap{}},
		{names: both("secret"), apiVersion: core, empty: &corev1.Secret{}, waitFlag: "wait_for_service_account_token", waits: true, timeout: time.Minute, options: map[string]cty.Type{
			"binary_data": texts, "data_wo": texts, "binary_data_wo": texts, "data_wo_revision": cty.Number, "binary_data_wo_revision": cty.Number,
		}},
		{names: both("namespace"), apiVersion: core, empty: &corev1.Namespace{}, clusterWide: true, options: map[string]cty.Type{"wait_for_default_service_account": cty.Bool}},
		{names: both("service_account"), apiVersion: core, empty: &corev1.ServiceAccount{}},
		{names: both("role"), apiVersion: rbac, empty: &rbacv1.Role{}},
		{names: both("role_binding"), apiVersion: rbac, empty: &rbacv1.RoleBinding{}},
		{names: both("cluster_role"), apiVersion: rbac, empty: &rbacv1.ClusterRole{}, clusterWide: true},
		{names: both("cluster_role_binding"), apiVersion: rbac, empty: &rbacv1.ClusterRoleBinding{}, clusterWide: true},
		{names: both("resource_quota"), apiVersion: core, empty: &corev1.ResourceQuota{}},
		{names: both("limit_range"), apiVersion: core, empty: &corev1.LimitRange{}},
		{names: both("priority_class"), apiVersion: "scheduling.k8s.io/v1", empty: &schedulingv1.PriorityClass{}, clusterWide: true},
		{names: both("pod_disruption_budget"), apiVersion: "policy/v1", empty: &policyv1.PodDisruptionBudget{}},
	}
}

// resourceType is a kind with its schema.
type resourceType struct {
	kind
	// shape is derived at its first use, so that a template pays only for the types that it has.
	shape func() *shape
}

// resourceTypes holds them by their full name.
var resourceTypes = sync.OnceValue(func() map[string]resourceType {
	var deriving sync.Mutex
	shared := sync.OnceValue(newDeriver)
	types := map[string]resourceType{}
	for _, k := range kinds() {
		derived := sync.OnceValue(func() *shape {
			deriving.Lock()
			defer deriving.Unlock()
			return k.derive(shared())
		})
		for _, name := range k.names {
			types[TypePrefix+name] = resourceType{k, derived}
		}
	}
	return types
})

func (k kind) goType() reflect.Type { return reflect.TypeOf(k.empty).Elem() }

func (k kind) derive(d *deriver) *shape {
	s := d.unsealed(k.goType())
	attributes, blocks := s.schema.Attributes, s.schema.Blocks
	blocks["metadata"].MinItems = 1
	if blocks["spec"] != nil {
		blocks["spec"].MinItems = 1
	}
	blocks["timeouts"] = timeoutsBlock()
	attributes["id"] = &eval.Attribute{Type: cty.String, Computed: true}
	if k.waitFlag != "" {
		attributes[k.waitFlag] = option(cty.Bool)
		attributes[k.waitFlag].Default = cty.BoolVal(k.waits)
	}
	for name, ty := range k.options {
		attributes[name] = option(ty)
		attributes[name].Sensitive, attributes[name].PublicKeys = ty.IsMapType(), true
	}
	switch k.goType().Name() {
	case "Service", "Ingress":
		attributes["status"] = &eval.Attribute{Type: statusType(), Computed: true, Late: true}
	case "Secret":
		s.schema.WriteOnly = map[string]string{"data_wo": "data_wo_revision", "binary_data_wo": "binary_data_wo_revision"}
	case "ServiceAccount":
		// Kubernetes has made no such Secret since 1.24.
		attributes["default_secret_name"] = &eval.Attribute{Type: cty.String, Computed: true, Default: cty.StringVal("")}
	}
	s.schema.Seal()
	return s
}

func option(ty cty.Type) *eval.Attribute {
	return &eval.Attribute{Type: ty, Optional: true, Early: true}
}

func timeoutsBlock() *eval.NestedBlock {
	return &eval.NestedBlock{Nesting: eval.NestingSingle, Schema: eval.Schema{Attributes: map[string]*eval.Attribute{
		"create": option(cty.String), "update": option(cty.String), "delete": option(cty.String), "read": option(cty.String),
	}}}
}

func addressType() cty.Type {
	return cty.Object(map[string]cty.Type{"ip": cty.String, "hostname": cty.String})
}

func statusType() cty.Type {
	balancer := cty.Object(map[string]cty.Type{"ingress": cty.List(addressType())})
	return cty.List(cty.Object(map[string]cty.Type{"load_balancer": cty.List(balancer)}))
}
