package workspace

import (
	"cmp"
	"strings"
)

const (
	storeDeployedEtcd = "etcd.deploy"
	etcdReplicasPath  = "controlPlane.backingStore.etcd.deploy.statefulSet.highAvailability.replicas"
)

// StoreOwner names the StatefulSet whose claims hold the cluster's objects. It is
// empty if they are kept outside the workspace's namespace.
func (v Values) StoreOwner() string {
	switch {
	case v.EtcdReplicas() > 0:
		return EtcdName
	case v.Embedded():
		return ClusterName
	}
	return ""
}

// EtcdReplicas returns the number of pods of the etcd that the chart deploys, or 0.
func (v Values) EtcdReplicas() int64 {
	if v.store() != storeDeployedEtcd || v.get("controlPlane.backingStore.etcd.deploy.statefulSet.enabled") == false {
		return 0
	}
	replicas, _ := v.get(etcdReplicasPath).(int64)
	return cmp.Or(replicas, 1)
}

// ScaleToZero makes a Helm run start no pod.
func (v Values) ScaleToZero() {
	if v.EtcdReplicas() > 0 {
		v.set(etcdReplicasPath, int64(0))
	}
	v.SetReplicas(0)
}

// ControlPlaneOf returns what a Helm release of the provisioner's asks for.
func ControlPlaneOf(chart Chart, values Values) ControlPlane {
	tag, _ := values.get("controlPlane.distro.k8s.image.tag").(string)
	return ControlPlane{KubernetesVersion: strings.TrimPrefix(tag, "v"), Chart: chart, Store: values.store()}
}

// DeploysDNS says whether the cluster's DNS is a Deployment in it.
func (v Values) DeploysDNS() bool {
	return v.get("controlPlane.coredns.enabled") != false && v.get("controlPlane.coredns.embedded") != true
}
