package workspace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/eval"
)

// recordReserve is room for what a build adds to the record besides its memory
// and its manifests: versions, names, the objects that confine the workspace, and [Record.Unapplied].
const recordReserve = 16 << 10

// RoomForMemory returns how many bytes of memory the record's Secret can hold
// while a start applies spec. With a nil spec, the rest of the record stays as it is.
func (r Record) RoomForMemory(spec *Spec) int {
	r.Memory = nil
	if spec == nil {
		return corev1.MaxSecretSize - recordReserve - jsonSize(r)
	}
	r.Running = spec.Fingerprints()
	// A volume is listed, and its size is in [Record.LastStart] too.
	room := corev1.MaxSecretSize - recordReserve - jsonSize(r) - 2*jsonSize(spec.Volumes)
	for _, growth := range r.growth(spec) {
		room -= growth
	}
	return room
}

// growth returns the bytes that each manifest adds to the record, by its address.
// Objects that leave the template stay listed until the new ones are applied.
func (r Record) growth(spec *Spec) map[string]int {
	listed := map[Ref]bool{}
	for _, ref := range r.Inventory {
		listed[ref.Identity()] = true
	}
	growth := map[string]int{}
	for _, manifest := range spec.Manifests {
		tracked := 0
		for _, object := range manifest.Objects {
			ref := RefTo(manifest.Target, object)
			ref.Namespace = cmp.Or(ref.Namespace, manifest.Namespace)
			clusterWide := ref.Identity()
			clusterWide.Namespace = ""
			if !listed[ref.Identity()] && !listed[clusterWide] {
				growth[manifest.Address] += jsonSize(ref) + len(",")
			}
			tracked += jsonSize(Tracked{ref, digest("")}) + len(",")
		}
		if manifest.Git != nil {
			growth[manifest.Address] += max(0, tracked-jsonSize(r.Sources[manifest.Address].Objects))
		}
	}
	return growth
}

func jsonSize[T any](value T) int { return len(must(json.Marshal(value))) }

// CheckSize refuses a start whose record would be too large for a Secret, at the block that takes most of it.
func (r Record) CheckSize(result *eval.Result, spec *Spec, memory eval.Memory) hcl.Diagnostics {
	if spec == nil || spec.Cluster.Kind == KindImported {
		return nil
	}
	room := r.RoomForMemory(spec)
	excess := memory.Within(room).Size() - room
	if excess <= 0 {
		return nil
	}
	growth := r.growth(spec)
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
		Severity: hcl.DiagError, Summary: "Too much to remember", Subject: &largest.Block.Range, Extra: largest,
		Detail: fmt.Sprintf("%s: The workspace's record would take %d KiB, and its Secret holds at most %d KiB. "+share,
			largest.Address, kib(corev1.MaxSecretSize+excess), kib(corev1.MaxSecretSize), kib(max(listed, kept))),
	}}
}

// kib rounds up, so that what is over a limit never reads as equal to it.
func kib(bytes int) int { return (bytes + 1<<10 - 1) >> 10 }
