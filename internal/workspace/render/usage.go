package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// AgentUsage returns what the agents' pods take of the quota.
func (r Renderer) AgentUsage() workload.Usage {
	usage := workload.Usage{}
	for _, pod := range r.Spec.Pods {
		usage.Add(r.Spec.Cluster.Isolation.Defaults().OfPod(pod.Template.Spec), 1)
		usage.Add(workload.Usage(spec.Resources("secrets", "1")), 1) // its env
	}
	return usage
}

// Usage returns what all that the template runs takes of the quota: the control plane, pods, volumes and manifests.
func (r Renderer) Usage() workload.Usage {
	usage, defaults := r.AgentUsage(), r.Spec.Cluster.Isolation.Defaults()
	for _, volume := range slices.Concat(r.Spec.Volumes, r.KeptVolumes()) {
		usage.Add(workload.OfClaim(volume.Size), 1)
	}
	for _, manifest := range r.Spec.Manifests {
		switch {
		case manifest.Unavailable && r.Record != nil:
			usage.Add(r.Record.Sources[manifest.Address].Usage, 1)
		case manifest.Target == spec.TargetCluster || r.Build.Kind.Is().Virtual:
			usage.Add(defaults.OfObjects(manifest.Objects), 1)
		}
	}
	if r.Build.Kind.Is().Virtual {
		values := r.Spec.Cluster.VCluster.Values
		// The chart's objects, DNS, the record and the stored release.
		usage.Add(workload.Usage(spec.Resources("services", "3", "secrets", "6", "configmaps", "3")), 1)
		for _, pods := range []workload.Pods{controlPlanePods(values), etcdPods(values), dnsPods(values)} {
			usage.Add(defaults.OfPods(pods), 1)
		}
	}
	return usage
}

// The quota is there before the chart is rendered, and the vcluster provider renders it elsewhere. So
// these functions work from the template's values, and from the defaults that charts 0.31 to 0.36 share.

func controlPlanePods(values spec.Values) workload.Pods {
	syncer := chartContainer(values, spec.ControlPlaneResourcesPath,
		spec.Resources("cpu", "200m", "memory", "256Mi", "ephemeral-storage", "1Gi"), spec.Resources("memory", "4Gi", "ephemeral-storage", "10Gi"))
	binaries := chartContainer(values, "controlPlane.distro.k8s.resources", spec.Resources("cpu", "40m", "memory", "64Mi"), spec.Resources("cpu", "2", "memory", "256Mi"))
	return workload.Pods{
		Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{InitContainers: binaries, Containers: syncer}},
		Count:    values.Replicas(), Claims: chartClaim(values, "controlPlane.statefulSet"),
	}
}

func etcdPods(values spec.Values) workload.Pods {
	etcd := chartContainer(values, spec.EtcdResourcesPath, spec.Resources("cpu", "20m", "memory", "150Mi"), nil)
	return workload.Pods{
		Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: etcd}},
		Count:    values.EtcdReplicas(), Claims: chartClaim(values, "controlPlane.backingStore.etcd.deploy.statefulSet"),
	}
}

func dnsPods(values spec.Values) workload.Pods {
	dns := chartContainer(values, "controlPlane.coredns.deployment.resources", spec.Resources("cpu", "20m", "memory", "64Mi"), spec.Resources("cpu", "1", "memory", "170Mi"))
	pods := workload.Pods{Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: dns}}}
	if values.DeploysDNS() {
		replicas, _ := values.Get("controlPlane.coredns.deployment.replicas").(int64)
		pods.Count = cmp.Or(replicas, 1)
	}
	return pods
}

func chartContainer(values spec.Values, path string, requests, limits corev1.ResourceList) []corev1.Container {
	written := values.Resources(path)
	return []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: spec.Overlay(requests, written.Requests), Limits: spec.Overlay(limits, written.Limits),
	}}}
}

func chartClaim(values spec.Values, statefulSet string) []corev1.PersistentVolumeClaim {
	size := resource.MustParse("5Gi")
	if written := values.Get(statefulSet + ".persistence.volumeClaim.size"); written != nil {
		_, _ = workload.Decode(written, &size) // The API server refuses a size that is no quantity.
	}
	return []corev1.PersistentVolumeClaim{{Spec: corev1.PersistentVolumeClaimSpec{
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}}}
}
