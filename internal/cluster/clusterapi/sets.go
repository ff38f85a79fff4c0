package clusterapi

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func resourceSets(version string) kube.Kind {
	return kube.KindOf(AddonsGroup+"/"+version, "ClusterResourceSet")
}

// Survey learns which version of Cluster API to render for, or returns [kube.ErrNotServed].
func Survey(ctx context.Context, w *cluster.Workspace, s *cluster.Start) error {
	version, err := Version(ctx, w)
	if err == nil {
		_, err = w.Client.Discover(ctx, resourceSets(version).GroupVersionKind())
	}
	if err == nil {
		s.Render.Site.ClusterAPIVersion = version
	}
	return err
}

// SetKeys names the workspace's ClusterResourceSets. It returns none where there cannot be any.
func SetKeys(ctx context.Context, w *cluster.Workspace) ([]kube.Key, error) {
	if w.Build.Kind.Is().Confined {
		return nil, nil
	}
	version, err := Version(ctx, w)
	if errors.Is(err, kube.ErrNotServed) {
		return nil, nil
	}
	sets := resourceSets(version)
	return []kube.Key{sets.Key(w.Build.Namespace, w.Build.HostName(spec.AgentSet)), sets.Key(w.Build.Namespace, w.Build.HostName(spec.StorageSet))}, err
}

// DeleteSets deletes the ClusterResourceSets ahead of their namespace. The namespace's
// controller would meet their finalizers, and come back only after several seconds.
func DeleteSets(ctx context.Context, w *cluster.Workspace) error {
	keys, err := SetKeys(ctx, w)
	if err == nil {
		err = w.Write.Delete(ctx, w.Client, w.Build.Owns, keys...)
	}
	if errors.Is(err, kube.ErrNotServed) {
		return nil
	}
	return err
}

// StopAgents keeps the ClusterResourceSet from starting an agent with an old token at the next wake.
func StopAgents(ctx context.Context, w *cluster.Workspace) error {
	key := kube.Secrets.Key(w.Build.Namespace, w.Build.HostName(spec.AgentSet))
	secret, err := kube.Get[corev1.Secret](ctx, w.Client, key)
	if err != nil || secret == nil || !w.Build.Owns(secret) {
		return err
	}
	// A payload that does not parse delivers nothing, and is replaced by an empty one.
	running, _ := spec.ParseObjects(string(secret.Data[spec.PayloadKey]))
	r := render.Renderer{Build: w.Build.Build}
	return w.ApplyToHost(ctx, r.Payload(key.Name, r.StoppedAgents(running)...))
}

// DeliveredVolumes reads the volumes from the ClusterResourceSet's payloads. Unlike a
// claim, those tell a class that the template named from one that the cluster chose.
func DeliveredVolumes(ctx context.Context, w *cluster.Workspace) ([]spec.Volume, error) {
	payloads, err := kube.List[corev1.Secret](ctx, w.Client, kube.Secrets.Key(w.Build.Namespace, ""), spec.LabelWorkspaceID+"="+w.Build.WorkspaceID)
	var volumes []spec.Volume
	for _, payload := range payloads {
		if !strings.HasPrefix(payload.Name, w.Build.HostName(spec.StorageSet)+"-") {
			continue
		}
		objects, _ := spec.ParseObjects(string(payload.Data[spec.PayloadKey])) // One that does not parse has delivered nothing.
		for _, object := range objects {
			if claim, err := kube.As[corev1.PersistentVolumeClaim](object); err == nil && len(claim.Spec.AccessModes) > 0 {
				volumes = append(volumes, volumeOf(claim, w.Build.Layout))
			}
		}
	}
	return volumes, err
}

func volumeOf(claim *corev1.PersistentVolumeClaim, layout spec.Layout) spec.Volume {
	return spec.Volume{
		Namespace: layout.Abbreviate(claim.Namespace), Name: claim.Name,
		Size: *claim.Spec.Resources.Requests.Storage(), StorageClass: claims.ClassOf(claim), AccessMode: claim.Spec.AccessModes[0],
	}
}
