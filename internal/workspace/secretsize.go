package workspace

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/eval"
)

// aliasReserve is room, in each pod of a payload, for the host aliases that only a start can look up.
const aliasReserve = 256

// CheckSecretSizes refuses a spec for which a start would write a Secret that
// Kubernetes does not take. [Record.CheckSize] does the same for the record.
func (r Renderer) CheckSecretSizes(result *eval.Result) hcl.Diagnostics {
	var diags hcl.Diagnostics
	check := func(address, argument string, size int, what, remedy string) {
		if size > corev1.MaxSecretSize {
			blockAt(result, address, &diags).fail(argument, "Too large for Kubernetes",
				"%s would take %d KiB, and Kubernetes allows %d KiB. %s", what, kib(size), kib(corev1.MaxSecretSize), remedy)
		}
	}
	const useFiles = "Put large values into Secrets of a workspace_manifest, and mount them as files with patch."
	for _, pod := range r.Spec.Pods {
		check(pod.Address, "env", envSize(pod), "The Secret with the pod's env", useFiles)
	}
	if len(diags) == 0 && len(r.Spec.Pods) > 0 && !r.Build.Kind.Confined() {
		address, argument := largestPodArgument(r.Spec.Pods)
		check(address, argument, len(encodePayload(r.Agents()))+aliasReserve*len(r.Spec.Pods),
			"The Secret from which Cluster API delivers all pods, with their env in base64,", useFiles)
	}
	for _, object := range r.Surroundings() {
		check(r.Spec.Cluster.Address, "image_pull_secret", dataSize(object), "The Secret with the registries' credentials", "Check what is given as password.")
	}
	if r.Build.Kind == KindVCluster {
		check(r.Spec.Cluster.Address, "vcluster.values", jsonSize(r.Spec.Cluster.VCluster.Values),
			"The Secret in which the chart keeps its values", "Move manifests out of the values, into a workspace_manifest.")
	}
	for _, manifest := range r.Spec.Manifests {
		for _, object := range manifest.Objects {
			check(manifest.Address, "content", dataSize(object), "The data of "+object.GetKind()+" "+object.GetName(), "Split it into several.")
		}
	}
	return diags
}

// maxImportCommand is Coder's limit for the value of a resource's metadata.
const maxImportCommand = 65536

// CheckImportCommand refuses an imported cluster whose objects do not fit its metadata.
func (r Renderer) CheckImportCommand(result *eval.Result) hcl.Diagnostics {
	if r.Build.Kind != KindImported {
		return nil
	}
	var diags hcl.Diagnostics
	if size := len(r.ImportCommand()); size > maxImportCommand {
		blockAt(result, r.Spec.Cluster.Address, &diags).fail("imported", "Too large for Coder",
			"The import command holds all pods and manifests, and would take %d KiB. Coder stores %d KiB of a metadata value. Shorten the pods' env, or the manifests.",
			kib(size), kib(maxImportCommand))
	}
	return diags
}

// blockAt returns a body that serves only to report at an instance of the spec.
func blockAt(result *eval.Result, address string, diags *hcl.Diagnostics) body {
	at := slices.IndexFunc(result.Instances, func(in *eval.Instance) bool { return in.Address == address })
	return body{instance: result.Instances[at], diags: diags}
}

func envSize(pod Pod) int {
	size := 0
	for _, value := range pod.Env {
		size += len(value)
	}
	return size
}

// largestPodArgument finds the argument that takes most of the agents' payload.
func largestPodArgument(pods []Pod) (address, argument string) {
	largest := -1
	for _, pod := range pods {
		if size := base64.StdEncoding.EncodedLen(envSize(pod)); size > largest {
			address, argument, largest = pod.Address, "env", size
		}
		if size := jsonSize(pod.Template); size > largest {
			address, argument, largest = pod.Address, "patch", size
		}
	}
	return address, argument
}

// dataSize counts a Secret's or ConfigMap's values as the API server does. It is 0 for other kinds.
func dataSize(object *unstructured.Unstructured) int {
	var encoded, plain string
	switch object.GetAPIVersion() + " " + object.GetKind() {
	case "v1 Secret":
		encoded, plain = "data", "stringData"
	case "v1 ConfigMap":
		encoded, plain = "binaryData", "data"
	default:
		return 0
	}
	// An entry of stringData replaces that of data.
	sizes := map[string]int{}
	for _, field := range []string{encoded, plain} {
		entries, _ := object.Object[field].(map[string]any)
		for key, value := range entries {
			text, _ := value.(string)
			if sizes[key] = len(text); field == encoded {
				sizes[key] = base64.RawStdEncoding.DecodedLen(len(text) - strings.Count(text, "\n") - strings.Count(text, "="))
			}
		}
	}
	total := 0
	for _, size := range sizes {
		total += size
	}
	return total
}
