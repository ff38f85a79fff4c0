package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// describesTheCluster says that objects of a kind mean nothing in another cluster, or at another time.
func describesTheCluster(kind kube.Kind) bool {
	name := kind.GroupVersionKind()
	return slices.Contains([]string{
		"/Event", "/Node", "apps/ControllerRevision", "events.k8s.io/Event", "coordination.k8s.io/Lease", "coordination.k8s.io/LeaseCandidate",
		"networking.k8s.io/IPAddress", "networking.k8s.io/ServiceCIDR", "storage.k8s.io/CSINode", "storage.k8s.io/CSIStorageCapacity", "storage.k8s.io/VolumeAttachment",
		"certificates.k8s.io/CertificateSigningRequest", "certificates.k8s.io/PodCertificateRequest", "resource.k8s.io/ResourceSlice",
	}, name.Group+"/"+name.Kind)
}

// listing is what a cluster has answered about one kind.
type listing struct {
	objects []kube.Object
	// failure is set if a server of the owner's that the kind depends on is down.
	failure error
}

// list returns the objects that a snapshot must look at, and a sentence about each kind that cannot be read.
func (c Cluster) list(ctx context.Context, choice Choice) (all []*kube.Object, unread []string, _ error) {
	if choice.NoObjects {
		// These tell of the claims, and of the passwords that their files were written with.
		kinds := []kube.Kind{kube.Claims, kube.Pods, kube.Deployments, kube.StatefulSets, kube.Secrets, kube.ConfigMaps}
		all, err := c.listKinds(ctx, kinds...)
		return all, nil, err
	}
	kinds, unserved, err := c.Client.StoredKinds(ctx, c.Kind.Is().Confined)
	if err != nil {
		return nil, nil, err
	}
	for _, version := range unserved {
		if version != metricsAPI {
			unread = append(unread, fmt.Sprintf("the objects of the API %s, which does not answer", version))
		}
	}
	kinds = slices.DeleteFunc(kinds, describesTheCluster)
	listings, err := kube.InParallel(ctx, kinds, c.listKind)
	if err != nil {
		return nil, nil, err
	}
	for _, found := range listings {
		all = append(all, pointers(found.objects)...)
	}
	for i, found := range listings {
		// Objects that are read in the version in which they are stored need no conversion.
		if stored := storedKind(kinds[i], all); found.failure != nil && stored != kinds[i] {
			if found, err = c.listKind(ctx, stored); err != nil {
				return nil, nil, err
			}
			all = append(all, pointers(found.objects)...)
		}
		if found.failure != nil {
			unread = append(unread, fmt.Sprintf("the objects of the kind %s, which cannot be read: %v", kinds[i].GroupVersionKind().GroupKind(), found.failure))
		}
	}
	return all, unread, nil
}

// metricsAPI stores no objects, and is often down.
const metricsAPI = "metrics.k8s.io/v1beta1"

func (c Cluster) listKind(ctx context.Context, kind kube.Kind) (found listing, err error) {
	key := kind.Key(c.scope(), "")
	if isCustom(kind) {
		err = kube.Each(kube.WithoutServerRetries(ctx), c.Client, key, func(object *kube.Object) { found.objects = append(found.objects, *object) })
		if kube.RefusalOf(err).Cause == kube.ConversionFailed || apierrors.IsServiceUnavailable(err) {
			return listing{failure: errors.Unwrap(err)}, nil
		}
	}
	if !isCustom(kind) || err != nil && kube.Transient(err) {
		found.objects, err = c.Client.List(ctx, key, "")
	}
	if c.Kind.Is().Confined && apierrors.IsForbidden(err) {
		return listing{}, nil // The owner cannot have made any.
	}
	return found, err
}

// isCustom says that a kind is not one of Kubernetes' own.
func isCustom(kind kube.Kind) bool {
	return kind != kube.APIServices && workload.New(kind.GroupVersionKind()) == nil
}

// storedKind returns a kind in the version in which its definition has it stored, if that is served.
func storedKind(kind kube.Kind, all []*kube.Object) kube.Kind {
	name := kind.GroupVersionKind()
	for _, object := range all {
		if object.GetKind() != definitionKind || text(object, "spec", "group") != name.Group || text(object, "spec", "names", "kind") != name.Kind {
			continue
		}
		if definition, err := kube.As[apiextensionsv1.CustomResourceDefinition](object); err == nil {
			for _, version := range definition.Spec.Versions {
				if version.Storage && version.Served {
					return kube.KindOf(name.Group+"/"+version.Name, name.Kind)
				}
			}
		}
	}
	return kind
}
