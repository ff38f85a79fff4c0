package kubernetes

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// IsResource says whether a block stands for an object.
func IsResource(block *eval.Block) bool {
	return block.Mode == eval.Managed && strings.HasPrefix(block.Type, TypePrefix)
}

// Decoded is the object of one block.
type Decoded struct {
	Object *unstructured.Unstructured
	// Wait is nil if a start does not wait for the object.
	Wait *spec.Wait
	// Timeout is the longest that the block states, or 0.
	Timeout time.Duration
}

// Decode returns the object that the provider would send for an instance of an [IsResource] block. With mistakes it is incomplete.
func Decode(in *eval.Instance) (Decoded, []eval.Mistake) {
	value, _ := in.Value.UnmarkDeep()
	e := &expander{instance: in}
	if in.Block.Type == typeManifest {
		return e.manifest(value), e.mistakes
	}
	resource := resourceTypes()[in.Block.Type]
	object := &unstructured.Unstructured{Object: e.object(resource.shape(), value, "")}
	object.SetAPIVersion(resource.apiVersion)
	object.SetKind(resource.goType().Name())
	if object.SetGenerateName(""); object.GetName() == "" && len(e.mistakes) == 0 {
		e.fail("metadata", "The object has no name. Set name or generate_name.")
	}
	if resource.clusterWide {
		object.SetNamespace("")
	}
	e.adjust(in.Block.Type, object, value)

	wait := spec.Wait{Ready: resource.waitFlag != "" && value.GetAttr(resource.waitFlag).RawEquals(cty.True)}
	switch object.GetKind() {
	case "Pod":
		for _, phase := range e.texts(value.GetAttr("target_state"), "target_state") {
			wait.Phases = append(wait.Phases, corev1.PodPhase(phase))
		}
		if wait.Ready = true; len(wait.Phases) == 0 {
			wait.Phases = []corev1.PodPhase{corev1.PodRunning, corev1.PodSucceeded}
		}
	case "Service":
		serviceType, _, _ := unstructured.NestedString(object.Object, "spec", "type")
		wait.Ready = wait.Ready && serviceType == string(corev1.ServiceTypeLoadBalancer)
	case "Secret":
		wait.Ready = wait.Ready && object.Object["type"] == string(corev1.SecretTypeServiceAccountToken)
	}
	return e.withTimeouts(object, wait, value.GetAttr("timeouts"), resource.timeout), e.mistakes
}

func (e *expander) withTimeouts(object *unstructured.Unstructured, wait spec.Wait, timeouts cty.Value, fallback time.Duration) Decoded {
	read := func(name string) time.Duration {
		if !timeouts.IsKnown() || timeouts.IsNull() || eval.Text(timeouts.GetAttr(name)) == "" {
			return 0
		}
		duration, err := time.ParseDuration(eval.Text(timeouts.GetAttr(name)))
		if err != nil || duration <= 0 {
			e.fail("timeouts."+name, `This is not a duration. Write one such as "90s" or "10m".`)
		}
		return duration
	}
	create, update := read("create"), read("update")
	decoded := Decoded{Object: object, Timeout: max(create, update)}
	if wait.Create, wait.Update = cmp.Or(create, fallback), cmp.Or(update, fallback); wait.Ready || len(wait.Conditions)+len(wait.Fields) > 0 {
		decoded.Wait = &wait
	}
	return decoded
}

func (e *expander) texts(list cty.Value, path string) (texts []string) {
	elements, _ := e.field(&field{many: true}, list, path).([]any)
	for _, element := range elements {
		texts = append(texts, element.(string))
	}
	return texts
}

func runsPods(empty runtime.Object) bool {
	_, runs := workload.Of(empty)
	return runs
}

// adjust does what the provider does to a whole object, and no rule for one field can say.
func (e *expander) adjust(typeName string, object *unstructured.Unstructured, value cty.Value) {
	setDefault := func(value any, path ...string) {
		if _, found, err := unstructured.NestedFieldNoCopy(object.Object, path...); !found && err == nil {
			_ = unstructured.SetNestedField(object.Object, value, path...) // The way there holds only maps.
		}
	}
	switch object.GetKind() {
	case "Secret":
		data, _ := object.Object["data"].(map[string]any)
		for _, source := range []struct {
			name string
			how  encoding
		}{{"data_wo", asBase64}, {"binary_data", asWritten}, {"binary_data_wo", asWritten}} {
			if more, ok := e.field(&field{encoding: source.how}, value.GetAttr(source.name), source.name).(map[string]any); ok {
				maps.Copy(more, data)
				data, object.Object["data"] = more, more
			}
		}
	case "StatefulSet":
		claims, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "volumeClaimTemplates")
		list, _ := claims.([]any)
		for _, written := range list {
			claim := unstructured.Unstructured{Object: written.(map[string]any)}
			claim.SetNamespace(cmp.Or(claim.GetNamespace(), defaultNamespace))
		}
	case "Job":
		setDefault(string(corev1.RestartPolicyNever), "spec", "template", "spec", "restartPolicy")
	case "CronJob":
		setDefault(string(corev1.RestartPolicyNever), "spec", "jobTemplate", "spec", "template", "spec", "restartPolicy")
	case "Ingress":
		if typeName == TypePrefix+"ingress" {
			modernizeIngress(object.Object)
		}
	}
}

// modernizeIngress turns the Ingress of kubernetes_ingress, which no cluster has served since 1.22, into today's.
func modernizeIngress(object map[string]any) {
	backend := func(old any) map[string]any {
		fields, _ := old.(map[string]any)
		port := map[string]any{"number": fields["servicePort"]}
		if name, named := fields["servicePort"].(string); named {
			port = map[string]any{"name": name}
		}
		return map[string]any{"service": map[string]any{"name": fields["serviceName"], "port": port}}
	}
	ingress, _ := object["spec"].(map[string]any)
	if old, ok := ingress["backend"]; ok {
		ingress["defaultBackend"] = backend(old)
		delete(ingress, "backend")
	}
	rules, _ := ingress["rules"].([]any)
	for _, rule := range rules {
		paths, _, _ := unstructured.NestedFieldNoCopy(rule.(map[string]any), "http", "paths")
		list, _ := paths.([]any)
		for _, path := range list {
			path.(map[string]any)["backend"] = backend(path.(map[string]any)["backend"])
		}
	}
}
