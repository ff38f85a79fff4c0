package workspace

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// aliasReserve is room, in each pod of a payload, for the host aliases that only a start can look up.
const aliasReserve = 256

// CheckSecretSizes refuses a spec for which a start would write a Secret that
// Kubernetes does not take. [CheckRecordSize] does the same for the record.
func CheckSecretSizes(result *eval.Result, r render.Renderer) hcl.Diagnostics {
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
	if len(diags) == 0 && len(r.Spec.Pods) > 0 && !r.Build.Kind.Is().Confined {
		address, argument := largestPodArgument(r.Spec.Pods)
		check(address, argument, len(render.EncodePayload(r.Agents()))+aliasReserve*len(r.Spec.Pods),
			"The Secret from which Cluster API delivers all pods, with their env in base64,", useFiles)
	}
	for _, object := range r.PullSecret() {
		check(r.Spec.Cluster.Address, "image_pull_secret", dataSize(object), "The Secret with the registries' credentials", "Check what is given as password.")
	}
	if len(r.Spec.Cluster.VCluster.Values) > 0 {
		check(r.Spec.Cluster.Address, "vcluster.values", document.JSONSize(r.Spec.Cluster.VCluster.Values),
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
func CheckImportCommand(result *eval.Result, r render.Renderer, command string) hcl.Diagnostics {
	var diags hcl.Diagnostics
	if size := len(command); size > maxImportCommand {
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

func envSize(pod spec.Pod) int {
	size := 0
	for _, value := range pod.Env {
		size += len(value)
	}
	return size
}

// largestPodArgument finds the argument that takes most of the agents' payload.
func largestPodArgument(pods []spec.Pod) (address, argument string) {
	largest := -1
	for _, pod := range pods {
		if size := base64.StdEncoding.EncodedLen(envSize(pod)); size > largest {
			address, argument, largest = pod.Address, "env", size
		}
		if size := document.JSONSize(pod.Template); size > largest {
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

// CheckRecordSize refuses a start whose record would be too large for a Secret, at the block that takes most of it.
func CheckRecordSize(r record.Record, result *eval.Result, wanted *spec.Spec, memory eval.Memory) hcl.Diagnostics {
	excess := RecordExcess(r, wanted, memory)
	if excess <= 0 {
		return nil
	}
	growth := r.Growth(wanted)
	largest := slices.MaxFunc(result.Instances, func(a, b *eval.Instance) int {
		return growth[a.Address] + memory.SizeOf(a.Address) - growth[b.Address] - memory.SizeOf(b.Address)
	})
	listed, kept := growth[largest.Address], memory.SizeOf(largest.Address)
	var share string
	switch {
	case listed > kept:
		share = "The names of this block's objects add %d KiB. Apply fewer objects, or have a controller in the cluster apply them."
	case strings.HasPrefix(largest.Block.Type, "random_"):
		share = "This block's value takes %d KiB. Generate fewer or shorter values."
	default:
		share = "What this block keeps under ignore_changes takes %d KiB, compressed. List fewer or smaller arguments there."
	}
	return hcl.Diagnostics{{
		Severity: hcl.DiagError, Summary: "Too much to remember", Subject: &largest.Block.Range, Extra: extra{origins: []origin{{largest, ""}}},
		Detail: fmt.Sprintf("%s: The workspace's record would take %d KiB, and its Secret holds at most %d KiB. "+share,
			largest.Address, kib(corev1.MaxSecretSize+excess), kib(corev1.MaxSecretSize), kib(max(listed, kept))),
	}}
}

// RecordExcess returns by how many bytes the record would be too large.
func RecordExcess(r record.Record, wanted *spec.Spec, memory eval.Memory) int {
	if wanted == nil || !wanted.Cluster.Managed() {
		return 0
	}
	room := r.RoomForMemory(wanted)
	return memory.Within(room).Size() - room
}

// kib rounds up, so that what is over a limit never reads as equal to it.
func kib(bytes int) int { return (bytes + 1<<10 - 1) >> 10 }
