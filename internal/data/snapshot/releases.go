package snapshot

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/klauspost/compress/gzip"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Helm's annotations on the objects of a release, and the selector of its records.
const (
	releaseName      = "meta.helm.sh/release-name"
	releaseNamespace = "meta.helm.sh/release-namespace"
	hookAnnotation   = "helm.sh/hook"
	revisionSelector = "owner=helm"
)

// release is Helm's record of a release: a Secret or a ConfigMap for each revision, the oldest first.
type release struct {
	spec.ReleaseName
	revisions []*kube.Object
	// declared caches [release.declares].
	declared []spec.Ref
}

type releases map[spec.ReleaseName]*release

// revisionNumber is zero for an object that is no revision of a release.
func revisionNumber(object *kube.Object) int {
	labels := object.GetLabels()
	if labels["owner"] != "helm" || labels["name"] == "" || !is(object, kube.Secrets) && !is(object, kube.ConfigMaps) {
		return 0
	}
	number, _ := strconv.Atoi(labels["version"])
	return number
}

// releaseOf returns the name of the release that an object is a revision of, or says that it belongs to.
func releaseOf(object *kube.Object) spec.ReleaseName {
	if revisionNumber(object) > 0 {
		return spec.ReleaseName{Namespace: object.GetNamespace(), Name: object.GetLabels()["name"]}
	}
	annotations := object.GetAnnotations()
	return spec.ReleaseName{Namespace: annotations[releaseNamespace], Name: annotations[releaseName]}
}

func releasesIn(objects []*kube.Object) releases {
	found := releases{}
	for _, object := range objects {
		if name := releaseOf(object); revisionNumber(object) > 0 {
			found[name] = cmp.Or(found[name], &release{ReleaseName: name})
			found[name].revisions = append(found[name].revisions, object)
		}
	}
	for _, r := range found {
		slices.SortFunc(r.revisions, func(a, b *kube.Object) int { return revisionNumber(a) - revisionNumber(b) })
	}
	return found
}

// of returns the release that has made an object, or nil. A copy of such an object bears its annotations too.
func (all releases) of(object *kube.Object) *release {
	r := all[releaseOf(object)]
	if r == nil || revisionNumber(object) > 0 || len(r.declares()) == 0 || slices.ContainsFunc(r.declares(), spec.RefTo("", object).Matches) {
		return r
	}
	return nil
}

// broughtByTemplate says that an object is a CRD or a hook of one of the template's releases. Helm marks neither as
// the release's, and its record lacks the CRDs of subcharts.
func (all releases) broughtByTemplate(object *kube.Object) bool {
	for _, r := range all {
		switch {
		case !r.isTemplates():
		case object.GetKind() == definitionKind && slices.ContainsFunc(managersOf(object, fieldSet("spec", "group")), isProvisioner):
			return true
		case object.GetAnnotations()[hookAnnotation] != "" && slices.ContainsFunc(r.declares(), spec.RefTo("", object).Matches):
			return true
		}
	}
	return false
}

func (r *release) last() *kube.Object { return r.revisions[len(r.revisions)-1] }

// isTemplates says that a start has installed a release. Helm passes a revision's labels on to the next.
func (r *release) isTemplates() bool { return r.last().GetLabels()[spec.LabelWorkspaceID] != "" }

// wasChanged says that the owner has made the last revision of a release, or has edited one of its objects.
func (r *release) wasChanged(objects []*kube.Object) bool {
	return wasEdited(r.last()) || slices.ContainsFunc(objects, func(object *kube.Object) bool {
		return object != nil && releaseOf(object) == r.ReleaseName && revisionNumber(object) == 0 && wasEdited(object)
	})
}

// declares returns the objects and hooks of the last revision, and of those before it back to the deployed one.
// An upgrade that has failed leaves some of each.
func (r *release) declares() []spec.Ref {
	if r.declared != nil {
		return r.declared
	}
	r.declared = []spec.Ref{}
	for _, revision := range slices.Backward(r.revisions) {
		r.declared = append(r.declared, declaredBy(revision)...)
		if revision.GetLabels()["status"] == "deployed" {
			break
		}
	}
	return r.declared
}

// declaredBy returns the objects and hooks of a revision. One that cannot be read has none.
func declaredBy(revision *kube.Object) (refs []spec.Ref) {
	type rendered struct {
		Manifest string `json:"manifest"`
	}
	var content struct {
		rendered
		Hooks []rendered `json:"hooks"`
	}
	_ = json.Unmarshal(unpack(revision), &content)
	for _, part := range append(content.Hooks, content.rendered) {
		objects, _ := spec.ParseObjects(part.Manifest)
		for _, object := range objects {
			object.SetNamespace(cmp.Or(object.GetNamespace(), revision.GetNamespace()))
			refs = append(refs, spec.RefTo("", object))
		}
	}
	return refs
}

// unpack returns the JSON that Helm keeps in a revision, in gzip and base64, or nil if it cannot be read.
func unpack(revision *kube.Object) []byte {
	var stored io.Reader = bytes.NewBufferString(text(revision, "data", "release"))
	if is(revision, kube.Secrets) {
		stored = base64.NewDecoder(base64.StdEncoding, stored)
	}
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, stored))
	if err != nil {
		return nil
	}
	content, _ := io.ReadAll(io.LimitReader(unpacked, maxObjects))
	return content
}

func pack(revision *kube.Object, content []byte) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(content) // A buffer takes everything.
	_ = writer.Close()
	stored := base64.StdEncoding.EncodeToString(packed.Bytes())
	if is(revision, kube.Secrets) {
		stored = base64.StdEncoding.EncodeToString([]byte(stored))
	}
	revision.Object["data"] = fields{"release": stored}
}

// moveRevision has a revision name the namespace to which its release is restored. Helm would otherwise go on to change the source's objects.
func moveRevision(revision *kube.Object, from, to string) {
	var content fields
	if utiljson.Unmarshal(unpack(revision), &content) != nil || content == nil {
		return
	}
	if content["namespace"] == from {
		content["namespace"] = to
	}
	named := regexp.MustCompile(`(\bnamespace"?: *["']?)` + regexp.QuoteMeta(from) + `(["',}\s]|$)`)
	hooks, _ := content["hooks"].([]any)
	for _, part := range append(hooks, content) {
		rendered, _ := part.(fields)
		if manifest, found, _ := unstructured.NestedString(rendered, "manifest"); found {
			rendered["manifest"] = named.ReplaceAllString(manifest, "${1}"+to+"${2}")
		}
	}
	if moved, err := json.Marshal(content); err == nil {
		pack(revision, moved)
	}
}
