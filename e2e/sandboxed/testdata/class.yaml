apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: VClusterTemplate
metadata: {name: workspace, namespace: NAMESPACE}
spec:
  template:
    spec:
      helmRelease:
        chart: {repo: https://charts.loft.sh, name: vcluster, version: 0.31.3}
        values: "controlPlane: {statefulSet: {image: {repository: loft-sh/vcluster-oss}}, distro: {k8s: {enabled: true, image: {tag: v1.34.3}}}}\ntelemetry: {enabled: false}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha1
kind: ReadyControlPlaneTemplate
metadata: {name: workspace, namespace: NAMESPACE}
spec: {template: {spec: {}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: workspace, namespace: NAMESPACE}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: VClusterTemplate, name: workspace}
    naming: {template: "{{ .cluster.name }}"}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1alpha1, kind: ReadyControlPlaneTemplate, name: workspace}
  patches:
    - name: endpoint
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: VClusterTemplate
            matchResources: {infrastructureCluster: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/controlPlaneEndpoint
              valueFrom:
                template: "{host: {{ .builtin.cluster.name }}.{{ .builtin.cluster.namespace }}, port: 443}"
---
# Somebody else's, which must outlast every workspace.
apiVersion: v1
kind: Secret
metadata: {name: cloud-credentials, namespace: NAMESPACE}
stringData: {key: value}
