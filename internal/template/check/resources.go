package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var bytesAsPeopleWrite = regexp.MustCompile(`^(?i)\s*([0-9.]{1,10})\s*([kmgt])i?b?\s*$`)

// vastExponent matches a quantity that would take minutes to parse.
var vastExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

// ParseQuantity reads a quantity that is not negative.
func ParseQuantity(text string) (_ resource.Quantity, ok bool) {
	if len(text) > 32 || vastExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil && quantity.Sign() >= 0
}

// QuantityAdvice says how to write a text that is not a quantity.
func QuantityAdvice(text string) string {
	match := bytesAsPeopleWrite.FindStringSubmatch(text)
	if match == nil {
		return `Write a number with an optional unit, such as "2" or "500m" for CPUs, and "10Gi" for bytes.`
	}
	number, unit := match[1], strings.ToUpper(match[2])
	return fmt.Sprintf("For bytes, write %q or %q.", number+strings.Replace(unit, "K", "k", 1), number+unit+"i")
}

// Resources checks the names and units of a container's requests or limits.
func Resources(list corev1.ResourceList) []Finding {
	var f findings
	f.resourceList(nil, list)
	return f
}

func (f *findings) resourceList(path *field.Path, list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		switch {
		case !isContainerResource(string(name)):
			f.refuse(entry(path, name), `Use cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain, such as "nvidia.com/gpu".`, "a container has no such resource")
		case quantity.Sign() < 0:
			f.refuse(entry(path, name), "Write zero or more.", "the amount is negative")
		}
	}
	f.units(path, list)
}

func entry(path *field.Path, name corev1.ResourceName) *field.Path {
	if path == nil {
		return field.NewPath(string(name))
	}
	return path.Key(string(name))
}

func isContainerResource(name string) bool {
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	return len(validation.IsQualifiedName(name)) == 0 &&
		(strings.Contains(name, "/") || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) || slices.Contains(standard, corev1.ResourceName(name)))
}

// Quota checks the names and units of a ResourceQuota's entries.
func Quota(hard corev1.ResourceList) []Finding {
	counted := []corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceServices, corev1.ResourceReplicationControllers, corev1.ResourceQuotas, corev1.ResourceSecrets, corev1.ResourceConfigMaps,
		corev1.ResourcePersistentVolumeClaims, corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers, corev1.ResourceRequestsStorage,
	}
	var f findings
	for _, name := range slices.Sorted(maps.Keys(hard)) {
		bare := strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		if !slices.Contains(counted, name) && !isContainerResource(bare) {
			f.refuse(entry(nil, name), "Use a name such as requests.cpu, limits.memory, requests.storage or pods.", "a quota has no such entry")
		}
	}
	f.units(nil, hard)
	return f
}

// units finds amounts that Kubernetes accepts, and that nobody means.
func (f *findings) units(path *field.Path, list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		switch bare := string(name[strings.LastIndexByte(string(name), '.')+1:]); {
		case quantity.Sign() <= 0:
		case bare == "cpu" && quantity.Cmp(resource.MustParse("100k")) >= 0:
			f.warn(entry(path, name), `Write "2" for two CPUs, or "500m" with a small m for half of one.`, "no node has %s CPUs", &quantity)
		case slices.Contains([]string{"memory", "storage", "ephemeral-storage"}, bare) && quantity.Cmp(resource.MustParse("1Mi")) < 0:
			f.warn(entry(path, name), `Add a unit, as in "4Gi" or "512Mi". A small m means a thousandth.`, "%s is a number of bytes, and less than a mebibyte", &quantity)
		}
	}
}

func (f *findings) resources(path *field.Path, resources corev1.ResourceRequirements) {
	f.resourceList(path.Child("limits"), resources.Limits)
	f.resourceList(path.Child("requests"), resources.Requests)
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request, at := resources.Requests[name], entry(path.Child("requests"), name)
		limit, limited := resources.Limits[name]
		extended := strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
		switch {
		case limited && request.Cmp(limit) > 0:
			f.refuse(at, "Lower the one or raise the other.", "the request of %s is above the limit of %s", &request, &limit)
		case extended && limited && request.Cmp(limit) != 0:
			f.refuse(at, "State only the limit.", "the request for a device must equal its limit")
		case extended && !limited:
			// A LimitRange may supply the limit of a Pod.
			f.warn(at, "State it as a limit.", "a request for a device needs an equal limit")
		}
	}
}
