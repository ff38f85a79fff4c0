{{- $name := .Release.Name }}
{{- $labels := printf "{app: vcluster, release: %s}" $name }}
{{- $plane := .Values.controlPlane }}
{{- $set := $plane.statefulSet }}
{{- $mirror := $plane.advanced.defaultImageRegistry }}
apiVersion: v1
kind: Secret
metadata: {name: vc-config-{{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
data:
  config.yaml: {{ toYaml .Values | b64enc }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports: [{name: https, port: 443, targetPort: 8443, nodePort: 0, protocol: TCP}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}-headless, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  clusterIP: None
  selector: {{ $labels }}
  ports: [{name: https, port: 443, targetPort: 8443, protocol: TCP}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  replicas: {{ $set.highAvailability.replicas }}
  serviceName: {{ $name }}-headless
  podManagementPolicy: Parallel
  selector: {matchLabels: {{ $labels }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: {{ $set.persistence.volumeClaim.storageClass }}
        resources: {requests: {storage: {{ $set.persistence.volumeClaim.size }}}}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {{ merge (dict "vClusterConfigHash" (toYaml .Values | sha256sum)) (default dict $set.pods.annotations) | toJson }}
    spec:
      serviceAccountName: vc-{{ $name }}
      terminationGracePeriodSeconds: 15
      {{- with $set.scheduling }}{{ toYaml . | nindent 6 }}{{ end }}
      volumes: [{name: vcluster-config, secret: {secretName: vc-config-{{ $name }}}}]
      initContainers:
        - name: kubernetes
          image: {{ with $plane.distro.k8s.image }}{{ $mirror | default .registry }}/{{ .repository }}:{{ .tag }}{{ end }}
          resources: {requests: {cpu: 40m, memory: 64Mi}, limits: {memory: 256Mi}}
      containers:
        - name: syncer
          image: {{ with $set.image }}{{ $mirror | default .registry }}/{{ .repository }}:{{ .tag | default $.Chart.Version }}{{ end }}
          command: [/vcluster, start]
          {{- with $set.security.containerSecurityContext }}
          securityContext: {{ toJson . }}
          {{- end }}
          ports: [{name: https, containerPort: 8443}]
          resources: {requests: {cpu: 200m, memory: 256Mi}, limits: {memory: 4Gi}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: vcluster-config, mountPath: /var/lib/vcluster}
{{- if $plane.backingStore.etcd.deploy.enabled }}
{{- $labels = printf "{app: vcluster-etcd, release: %s}" $name }}
---
# Its pod only takes up room. Its claim, like the real one, outlives the release.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}-etcd, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  replicas: {{ $plane.backingStore.etcd.deploy.statefulSet.highAvailability.replicas }}
  selector: {matchLabels: {{ $labels }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      containers:
        - name: etcd
          image: etcd
          resources: {requests: {cpu: 20m, memory: 150Mi}}
          volumeMounts: [{name: data, mountPath: /var/lib/etcd}]
{{- end }}
