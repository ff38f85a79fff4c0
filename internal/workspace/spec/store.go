package spec

import "cmp"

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
	if v.Store() != storeDeployedEtcd || v.Get("controlPlane.backingStore.etcd.deploy.statefulSet.enabled") == false {
		return 0
	}
	replicas, _ := v.Get(etcdReplicasPath).(int64)
	return cmp.Or(replicas, 1)
}

// ScaleToZero makes a Helm run start no pod.
func (v Values) ScaleToZero() {
	if v.EtcdReplicas() > 0 {
		v.Set(etcdReplicasPath, int64(0))
	}
	v.SetReplicas(0)
}

// DeploysDNS says whether the cluster's DNS is a Deployment in it.
func (v Values) DeploysDNS() bool {
	return v.Get("controlPlane.coredns.enabled") != false && v.Get("controlPlane.coredns.embedded") != true
}
