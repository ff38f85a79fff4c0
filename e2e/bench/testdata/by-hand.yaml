# A workspace with the chart's defaults, as one would apply it by hand.
apiVersion: v1
kind: Namespace
metadata: {name: NAMESPACE}
---
apiVersion: v1
kind: Secret
metadata: {name: workspace-kubeconfig, namespace: NAMESPACE, labels: {cluster.x-k8s.io/cluster-name: workspace}}
type: cluster.x-k8s.io/secret
---
apiVersion: v1
kind: Secret
metadata: {name: home, namespace: NAMESPACE}
type: addons.cluster.x-k8s.io/resource-set
stringData:
  home.yaml: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: home, namespace: default}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Secret
metadata: {name: agent, namespace: NAMESPACE}
type: addons.cluster.x-k8s.io/resource-set
stringData:
  agent.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: dev, namespace: default}
    spec:
      replicas: AGENTS
      selector: {matchLabels: {provisionerd/pod: dev}}
      template:
        metadata: {labels: {provisionerd/pod: dev}}
        spec:
          terminationGracePeriodSeconds: 1
          volumes: [{name: home, persistentVolumeClaim: {claimName: home}}]
          containers:
            - {name: dev, image: "codercom/enterprise-base:ubuntu", command: [sleep, "3600"], volumeMounts: [{name: home, mountPath: /home/coder}]}
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata: {name: home, namespace: NAMESPACE}
spec: {strategy: ApplyOnce, clusterSelector: {matchLabels: {app: dev}}, resources: [{kind: Secret, name: home}]}
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata: {name: agent, namespace: NAMESPACE}
spec: {strategy: Reconcile, clusterSelector: {matchLabels: {app: dev}}, resources: [{kind: Secret, name: agent}]}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: VCluster
metadata: {name: workspace, namespace: NAMESPACE, annotations: {vcluster.loft.sh/skip-infrastructure-cluster-patch: "true"}}
spec:
  controlPlaneEndpoint: {host: workspace.NAMESPACE, port: 443}
  helmRelease:
    chart: {repo: https://charts.loft.sh, name: vcluster, version: 0.31.3}
    values: |
      telemetry: {enabled: false}
      controlPlane:
        distro: {k8s: {enabled: true, image: {tag: v1.34.3}}}
        statefulSet: {image: {repository: loft-sh/vcluster-oss}, highAvailability: {replicas: PLANES}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: workspace, namespace: NAMESPACE, labels: {app: dev}}
spec:
  controlPlaneEndpoint: {host: workspace.NAMESPACE, port: 443}
  controlPlaneRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VCluster, name: workspace}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VCluster, name: workspace}
