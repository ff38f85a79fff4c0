package snapshot

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// selection says what becomes of each of the objects that were chosen for a snapshot.
type selection struct {
	// taken are ready for an archive.
	taken []*kube.Object
	// others counts those that are not the owner's, and edited names those of them that the owner has changed.
	others map[maker]int
	edited []string
	// ended names the owner's that have done their work, or are being deleted.
	ended []string
	// missing has a sentence about each other one of the owner's that is left out.
	missing []string
}

// selectObjects sorts a cluster's objects. token is that of the published kubeconfig.
func selectObjects(all []*kube.Object, made makers, choice Choice, token string) selection {
	s, chosen, tokens := selection{others: map[maker]int{}}, choice.objects(all), tokensIn(all, token)
	// A record with gaps would not fit its objects, and neither would a template's release with gaps.
	secret := map[spec.ReleaseName]bool{}
	for _, object := range chosen {
		if r := made.releases.of(object); r != nil && (r.isTemplates() || revisionNumber(object) > 0) && holds(portable(object), tokens) {
			secret[r.ReleaseName] = true
		}
	}
	for _, object := range chosen {
		name, by, r := kube.KeyOf(object).String(), made.of(object), made.releases.of(object)
		if by == byTemplateRelease && (choice.NoSecrets || secret[r.ReleaseName]) {
			by = byTemplate
		}
		switch {
		case by != byOwner && by != byTemplateRelease:
			if s.others[by]++; by != byController && wasEdited(object) {
				s.edited = append(s.edited, name)
			}
		case hasEnded(object):
			s.ended = append(s.ended, name)
		case is(object, "v1 PersistentVolume"):
			if wasEdited(object) {
				s.missing = append(s.missing, name+", since a clone would write to the same storage")
			}
		case revisionNumber(object) > 0 && secret[r.ReleaseName]:
			if object == r.last() {
				s.missing = append(s.missing, fmt.Sprintf("the record of the %s, which holds a token of the workspace", r.ReleaseName))
			}
		case holds(portable(object), tokens):
			s.missing = append(s.missing, name+", which holds a token of the workspace")
		default:
			s.taken = append(s.taken, portable(object))
		}
	}
	return s
}

// tell says what is taken, and what is left out as a matter of course.
func (s selection) tell(log *report.Reporter) {
	log.Infof("Read %s", english.Plural(len(s.taken), "object", ""))
	if len(s.others) > 0 {
		log.Infof("Left out what is made again: %d of the template's, %d of the cluster's own, and %d that controllers make",
			s.others[byTemplate], s.others[byCluster], s.others[byController])
	}
	if len(s.ended) > 0 {
		log.Infof("Left out what has ended or is being deleted: %s", some(s.ended))
	}
	if len(s.edited) > 0 {
		log.Warnf("The snapshot lacks your changes to what the template or the cluster has made: %s.", some(s.edited))
	}
}

// some joins the first few names, and counts the others.
func some(names []string) string {
	if len(names) <= report.MaxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:report.MaxNamed], ", "), len(names)-report.MaxNamed)
}

// hasEnded matters since a restored pod or Job would run again.
func hasEnded(object *kube.Object) bool {
	phase := corev1.PodPhase(text(object, "status", "phase"))
	return object.GetDeletionTimestamp() != nil || is(object, kube.Jobs) && hasFinished(object) ||
		is(object, kube.Pods) && (phase == corev1.PodSucceeded || phase == corev1.PodFailed)
}

func hasFinished(job *kube.Object) bool {
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["status"] == "True" && (fields["type"] == "Complete" || fields["type"] == "Failed")
	})
}

// tokensIn returns the published token and those of the agents, each also in base64.
func tokensIn(all []*kube.Object, published string) (tokens [][]byte) {
	add := func(token []byte) {
		if len(token) > 0 {
			tokens = append(tokens, token, base64.StdEncoding.AppendEncode(nil, token))
		}
	}
	add([]byte(published))
	for _, object := range all {
		if is(object, kube.Secrets) && isProvisioners(object) {
			add([]byte(entries(object)[spec.TokenVariable]))
		}
	}
	return tokens
}

// entries returns what a Secret or a ConfigMap holds, decoded.
func entries(object *kube.Object) map[string]string {
	found, encodedIn := map[string]string{}, "data"
	switch {
	case is(object, kube.ConfigMaps):
		plain, _, _ := unstructured.NestedStringMap(object.Object, "data")
		found, encodedIn = spec.Overlay(found, plain), "binaryData"
	case !is(object, kube.Secrets):
		return found
	}
	encoded, _, _ := unstructured.NestedStringMap(object.Object, encodedIn)
	for name, value := range encoded {
		decoded, _ := base64.StdEncoding.DecodeString(value)
		found[name] = string(decoded)
	}
	return found
}

func holds(object *kube.Object, tokens [][]byte) bool {
	content := document.Must(json.Marshal(object.Object))
	for _, value := range entries(object) {
		content = append(content, value...)
	}
	if revisionNumber(object) > 0 {
		content = append(content, unpack(object)...)
	}
	return slices.ContainsFunc(tokens, func(token []byte) bool { return bytes.Contains(content, token) })
}
