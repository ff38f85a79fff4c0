package kubernetes

import (
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// rule is how the provider departs from a field of client-go's.
type rule struct {
	name     string
	omit     bool
	fallback cty.Value
	encoding encoding
	// text is for a number that the provider takes as a string, so that "" can mean none.
	text bool
	// fromServer is [field.fromServer], and readOnly says that a template may not set the field.
	fromServer, readOnly bool
	sensitive            bool
}

// exceptions returns the rules by "GoType.jsonName", or by "jsonName" for all types. They are
// those of hashicorp/kubernetes 3.1, and e2e/providers holds them against it.
func exceptions() map[string]rule {
	rules := map[string]rule{}
	each := func(fields string, change func(*rule)) {
		for field := range strings.FieldsSeq(fields) {
			r := rules[field]
			change(&r)
			rules[field] = r
		}
	}

	each(`status PodSpec.serviceAccount PodSpec.ephemeralContainers Secret.stringData Namespace.spec
		selfLink creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences ObjectMeta.finalizers managedFields`, func(r *rule) { r.omit = true })
	for field, name := range map[string]string{
		// These lists keep their plural.
		"matchExpressions": "match_expressions", "matchFields": "match_fields", "hostAliases": "host_aliases", "items": "items", "sources": "sources",
		"PodSpec.imagePullSecrets": "image_pull_secrets", "clusterRoleSelectors": "cluster_role_selectors",
		"NetworkPolicyIngressRule.ports": "ports", "NetworkPolicyEgressRule.ports": "ports",

		"DaemonSetSpec.updateStrategy": "strategy", "timeZone": "timezone", "runAsUserName": "run_as_username", "nonResourceURLs": "non_resource_urls",
		"cephfs": "ceph_fs", "diskURI": "data_disk_uri", "targetWWNs": "target_ww_ns", "GlusterfsVolumeSource.endpoints": "endpoints_name",
		"RBDVolumeSource.monitors": "ceph_monitors", "RBDVolumeSource.image": "rbd_image", "RBDVolumeSource.pool": "rbd_pool", "RBDVolumeSource.user": "rados_user",
	} {
		each(field, func(r *rule) { r.name = name })
	}

	each("defaultMode mode", func(r *rule) { r.encoding = asOctal })
	each("runAsUser runAsGroup fsGroup tolerationSeconds replicas ttlSecondsAfterFinished", func(r *rule) { r.text = true })
	each("Secret.data", func(r *rule) { r.sensitive = true })
	each("ConfigMap.binaryData", func(r *rule) { r.encoding = asWritten })
	each(`ObjectMeta.uid ObjectMeta.resourceVersion ObjectMeta.generation`, func(r *rule) { r.fromServer, r.readOnly = true, true })
	each(`clusterIP clusterIPs ipFamilies nodePort healthCheckNodePort targetPort
		PersistentVolumeClaimSpec.volumeName PersistentVolumeClaimSpec.storageClassName PersistentVolumeClaimSpec.volumeMode`, func(r *rule) { r.fromServer = true })

	// The provider's defaults. Those that the API server has too are here because a template may refer to them.
	text, number := cty.StringVal, cty.NumberIntVal
	for fields, value := range map[string]cty.Value{
		`allowPrivilegeEscalation automountServiceAccountToken enableServiceLinks`: cty.True,
		`privileged readOnlyRootFilesystem runAsNonRoot shareProcessNamespace hostProcess manualSelector CronJobSpec.suspend ConfigMap.immutable CSIVolumeSource.readOnly
			SecretKeySelector.optional ConfigMapKeySelector.optional SecretEnvSource.optional ConfigMapEnvSource.optional
			SecretVolumeSource.optional ConfigMapVolumeSource.optional SecretProjection.optional ConfigMapProjection.optional`: cty.False,
		"mountPropagation": text("None"), "protocol": text("TCP"), "divisor": text("1"), "defaultMode": text("0644"),
		"SeccompProfile.type": text("Unconfined"), "Toleration.operator": text("Equal"), "whenUnsatisfiable": text("DoNotSchedule"),
		"Secret.type": text("Opaque"), "ServiceSpec.type": text("ClusterIP"), "pathType": text("ImplementationSpecific"), "Subject.namespace": text("default"),
		"PodDNSConfigOption.value CSIVolumeSource.fsType": text(""),
		"backoffLimit": number(6), "StatefulSetSpec.revisionHistoryLimit": number(0), "maxSkew": number(1), "expirationSeconds": number(3600), "completions parallelism": number(1),
	} {
		each(fields, func(r *rule) { r.fallback = value })
	}
	return rules
}
