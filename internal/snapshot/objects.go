package snapshot

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

// Helm's annotations on the objects of a release.
const (
	releaseName      = "meta.helm.sh/release-name"
	releaseNamespace = "meta.helm.sh/release-namespace"
)

// describesTheCluster says that objects of a kind mean nothing in another cluster, or at another time.
func describesTheCluster(kind kube.Kind) bool {
	name := kind.GroupVersionKind()
	return slices.Contains([]string{
		"/Event", "/Node", "/PersistentVolume", "apps/ControllerRevision", "events.k8s.io/Event", "coordination.k8s.io/Lease", "coordination.k8s.io/LeaseCandidate",
		"networking.k8s.io/IPAddress", "networking.k8s.io/ServiceCIDR", "storage.k8s.io/CSINode", "storage.k8s.io/CSIStorageCapacity", "storage.k8s.io/VolumeAttachment",
		"certificates.k8s.io/CertificateSigningRequest", "resource.k8s.io/ResourceSlice",
	}, name.Group+"/"+name.Kind) || name.Group == "flowcontrol.apiserver.k8s.io"
}

// listAll returns every object that the workspace can read.
func (c Cluster) listAll(ctx context.Context) ([]*kube.Object, error) {
	kinds, unserved, err := c.Client.StoredKinds(ctx, c.Kind.Confined())
	if err != nil {
		return nil, err
	}
	for _, version := range unserved {
		c.Report.Warnf("The API %s does not answer, so the snapshot has none of its objects.", version)
	}
	lists, err := kube.InParallel(ctx, slices.DeleteFunc(kinds, describesTheCluster), func(ctx context.Context, kind kube.Kind) (objects []*kube.Object, _ error) {
		found, err := c.Client.List(ctx, kind.Key(c.scope(), ""), "")
		if c.Kind.Confined() && apierrors.IsForbidden(err) {
			return nil, nil // The owner cannot have made any.
		}
		for i := range found {
			objects = append(objects, &found[i])
		}
		return objects, err
	})
	return slices.Concat(lists...), err
}

// isProvisioners says that a start has made an object, or will make it again.
func isProvisioners(object metav1.Object) bool {
	labels := object.GetLabels()
	return labels[spec.LabelWorkspaceID] != "" && (labels[spec.LabelManagedBy] == spec.ManagedBy || labels["owner"] == "helm") ||
		object.GetAnnotations()[spec.AnnotationBuild] != "" || labels[transfer.Label] != ""
}

func isSystem(namespace string) bool { return strings.HasPrefix(namespace, "kube-") }

// isClusters says that Kubernetes or vcluster has made an object for itself.
func isClusters(object *kube.Object) bool {
	name, labels := object.GetName(), object.GetLabels()
	has := func(label string) bool { return labels[label] != "" }
	switch object.GetKind() {
	case "Namespace":
		return isSystem(name)
	case "ConfigMap":
		return name == "kube-root-ca.crt"
	case "Service":
		return name == "kubernetes" && object.GetNamespace() == metav1.NamespaceDefault
	case "Endpoints":
		return name == "kubernetes" || has("endpoints.kubernetes.io/managed-by")
	case "EndpointSlice":
		return name == "kubernetes" || strings.HasSuffix(labels["endpointslice.kubernetes.io/managed-by"], ".k8s.io")
	case "APIService":
		return has("kube-aggregator.kubernetes.io/automanaged") || isSystem(text(object, "spec", "service", "namespace"))
	case "PriorityClass":
		return strings.HasPrefix(name, "system-")
	}
	return has("kubernetes.io/bootstrapping") || object.GetNamespace() == "" && (strings.HasPrefix(name, "system:") || strings.HasPrefix(name, "vcluster-"))
}

// isDerived says that a controller makes an object again from its owner, or that the object has done its work.
func isDerived(object *kube.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	ownedBy := func(kind string) bool { return owner != nil && owner.Kind == kind }
	switch {
	case is(object, kube.Pods):
		phase := corev1.PodPhase(text(object, "status", "phase"))
		return owner != nil || phase == corev1.PodSucceeded || phase == corev1.PodFailed
	case is(object, kube.Jobs):
		return ownedBy("CronJob") || hasFinished(object)
	}
	return is(object, kube.ReplicaSets) && ownedBy("Deployment") || ownedBy("Pod") || object.GetDeletionTimestamp() != nil
}

// hasFinished matters since a restored Job would run again.
func hasFinished(job *kube.Object) bool {
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["status"] == "True" && (fields["type"] == "Complete" || fields["type"] == "Failed")
	})
}

// ownersObjects returns, ready for an archive, those of a cluster's objects that its owner has made. It also
// returns those that it left out for holding token, or the token of an agent.
func ownersObjects(all []*kube.Object, token string, namedNamespaces []string) (kept, withheld []*kube.Object) {
	tokens, templateReleases := [][]byte{[]byte(token)}, map[string]bool{}
	for _, object := range all {
		if !is(object, kube.Secrets) || !isProvisioners(object) {
			continue
		}
		if object.GetLabels()["owner"] == "helm" {
			templateReleases[object.GetNamespace()+"/"+object.GetLabels()["name"]] = true
		}
		if agents, _ := base64.StdEncoding.DecodeString(text(object, "data", spec.TokenVariable)); len(agents) > 0 {
			tokens = append(tokens, agents)
		}
	}
	endpointsOf := map[string]bool{}
	for _, object := range all {
		if selector, _, _ := unstructured.NestedMap(object.Object, "spec", "selector"); is(object, kube.Services) && len(selector) > 0 {
			endpointsOf[nameOf(object)] = true
		}
	}
	for _, object := range all {
		annotations, namespace := object.GetAnnotations(), object.GetNamespace()
		switch {
		case isProvisioners(object), templateReleases[annotations[releaseNamespace]+"/"+annotations[releaseName]]:
		case isClusters(object), isDerived(object), object.GetKind() == "Endpoints" && endpointsOf[nameOf(object)]:
		case isSystem(namespace) && !slices.Contains(namedNamespaces, namespace):
		case holds(portable(object), tokens):
			withheld = append(withheld, object)
		default:
			kept = append(kept, portable(object))
		}
	}
	return kept, withheld
}

func holds(object *kube.Object, tokens [][]byte) bool {
	content := document.Must(json.Marshal(object.Object))
	if data, _, _ := unstructured.NestedStringMap(object.Object, "data"); is(object, kube.Secrets) {
		for _, encoded := range data {
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			content = append(content, decoded...)
		}
	}
	return slices.ContainsFunc(tokens, func(token []byte) bool { return bytes.Contains(content, token) })
}

// portable returns an object without what its cluster has given it. The uid stays, for the objects that it owns.
func portable(live *kube.Object) *kube.Object {
	object := live.DeepCopy()
	remove := func(parent string, fields ...string) {
		for _, field := range fields {
			unstructured.RemoveNestedField(object.Object, append(strings.Split(parent, "."), field)...)
		}
	}
	remove("metadata", "resourceVersion", "creationTimestamp", "generation", "selfLink")
	remove("metadata.annotations", "deployment.kubernetes.io/revision")
	if group := object.GroupVersionKind().Group; !strings.Contains(group, ".") || object.GetKind() == definitionKind {
		delete(object.Object, "status")
	}
	switch {
	case is(object, kube.Services):
		if text(object, "spec", "clusterIP") != corev1.ClusterIPNone {
			remove("spec", "clusterIP", "clusterIPs")
		}
		remove("spec", "healthCheckNodePort", "ipFamilies")
		ports, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "ports")
		list, _ := ports.([]any)
		for _, port := range list {
			fields, _ := port.(map[string]any)
			delete(fields, "nodePort")
		}
	case is(object, kube.Claims):
		remove("spec", "volumeName", "dataSource", "dataSourceRef")
		annotations := object.GetAnnotations()
		maps.DeleteFunc(annotations, func(name, _ string) bool {
			return strings.HasPrefix(name, "pv.kubernetes.io/") || strings.HasPrefix(name, "volume.") || strings.HasPrefix(name, "vcluster.loft.sh/")
		})
		object.SetAnnotations(annotations)
	case is(object, kube.Pods):
		remove("spec", "nodeName", "ephemeralContainers", "priority")
	case is(object, kube.Jobs):
		if manual, _, _ := unstructured.NestedBool(object.Object, "spec", "manualSelector"); !manual {
			remove("spec", "selector")
			for _, labels := range []string{"metadata.labels", "spec.template.metadata.labels"} {
				remove(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
			}
		}
	case is(object, kube.Secrets) && text(object, "type") == string(corev1.SecretTypeServiceAccountToken):
		delete(object.Object, "data")
		remove("metadata.annotations", corev1.ServiceAccountUIDKey)
	}
	return object
}

// plainClaim returns a claim as a restore makes it where it is missing: the owner's, even if it was a volume of the template.
func plainClaim(live *kube.Object) *kube.Object {
	claim := portable(live)
	if isProvisioners(claim) {
		claim.SetLabels(nil)
		claim.SetAnnotations(nil)
	}
	claim.SetUID("")
	claim.SetOwnerReferences(nil)
	claim.SetManagedFields(nil)
	return claim
}
