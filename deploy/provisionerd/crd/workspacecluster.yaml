# Cluster API takes no Cluster without a reference. A cluster that the built-in installer
# made refers to an object of this kind, which provisionerd fills in and no controller acts on.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  # Cluster API's own role covers every kind of this group.
  name: workspaceclusters.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta1: v1alpha1
    cluster.x-k8s.io/v1beta2: v1alpha1
  annotations:
    # Workspaces outlive the chart's release.
    helm.sh/resource-policy: keep
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: WorkspaceCluster, plural: workspaceclusters, categories: [cluster-api]}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The infrastructure and the control plane of a vcluster that provisionerd has installed.
          type: object
          properties:
            spec:
              type: object
              properties:
                controlPlaneEndpoint:
                  type: object
                  properties:
                    host: {type: string}
                    port: {type: integer}
            status:
              type: object
              properties:
                initialization:
                  type: object
                  properties:
                    provisioned: {type: boolean}
                    controlPlaneInitialized: {type: boolean}
                ready: {type: boolean}
                initialized: {type: boolean}
                externalManagedControlPlane: {type: boolean}
