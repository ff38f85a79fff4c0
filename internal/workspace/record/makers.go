package record

import (
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// MakerKey stands for an object in [Record.Makers]. It leaves out the namespace, which an object loses if its kind turns out to have none.
func MakerKey(ref spec.Ref) string { return spec.Digest(ref.Kind + "/" + ref.Name) }

// expectMakers notes which block makes which object. An entry lasts as long as its object is in the inventory.
func (r *Record) expectMakers(wanted *spec.Spec) {
	listed := map[string]bool{}
	for _, ref := range r.Inventory {
		listed[MakerKey(ref)] = true
	}
	makers := map[string][]string{}
	for address, keys := range r.Makers {
		if keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !listed[key] }); len(keys) > 0 {
			makers[address] = keys
		}
	}
	for _, manifest := range wanted.Manifests {
		keys := makers[manifest.Address]
		for _, object := range manifest.Objects {
			keys = append(keys, MakerKey(spec.RefTo(manifest.Target, object)))
		}
		if unknown := makers[unknownMaker]; len(unknown) > 0 {
			makers[unknownMaker] = slices.DeleteFunc(unknown, func(key string) bool { return slices.Contains(keys, key) })
		}
		if slices.Sort(keys); len(keys) > 0 {
			makers[manifest.Address] = slices.Compact(keys)
		}
	}
	r.Makers = makers
}

// unknownMaker stands in [Record.Makers] for the blocks of a release that did not note them.
const unknownMaker = "unknown"

// Spares says whether destroy = false keeps an object that has left the template. Where the record
// does not tell who made the object, any such block does, since a deletion cannot be taken back.
func (r Record) Spares(spared eval.Spared, ref spec.Ref) bool {
	key := MakerKey(ref)
	for address, keys := range r.Makers {
		if slices.Contains(keys, key) && (spared.Covers(address) || address == unknownMaker && len(spared) > 0) {
			return true
		}
	}
	return false
}

// SparedBy is [Record.Spares] for a release.
func (r Release) SparedBy(spared eval.Spared) bool {
	return spared.Covers(r.Address) || r.Address == "" && len(spared) > 0
}
