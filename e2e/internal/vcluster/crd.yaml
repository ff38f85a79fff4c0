apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vclusters.infrastructure.cluster.x-k8s.io
  labels:
    cluster.x-k8s.io/v1beta1: v1alpha1
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: VCluster, plural: vclusters}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                controlPlaneEndpoint:
                  type: object
                  required: [host, port]
                  properties:
                    host: {type: string}
                    port: {type: integer}
                helmRelease:
                  type: object
                  properties:
                    values: {type: string}
                    chart:
                      type: object
                      properties:
                        name: {type: string}
                        repo: {type: string}
                        version: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
