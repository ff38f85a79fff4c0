# What a ClusterClass needs around the vcluster provider: templates, and a control
# plane that is always ready, since the VCluster does its work.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vclustertemplates.infrastructure.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta1: v1alpha1}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: VClusterTemplate, plural: vclustertemplates}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: readycontrolplanetemplates.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta1: v1alpha1}
spec:
  group: controlplane.cluster.x-k8s.io
  names: {kind: ReadyControlPlaneTemplate, plural: readycontrolplanetemplates}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: readycontrolplanes.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta1: v1alpha1}
spec:
  group: controlplane.cluster.x-k8s.io
  names: {kind: ReadyControlPlane, plural: readycontrolplanes}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              default: {ready: true, initialized: true, version: v1.34.3}
