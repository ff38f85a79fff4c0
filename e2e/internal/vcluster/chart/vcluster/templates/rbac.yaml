{{- $name := .Release.Name }}
{{- $labels := printf "{app: vcluster, release: %s}" $name }}
{{- range list "vc" "vc-workload" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ . }}-{{ $name }}, namespace: {{ $.Release.Namespace }}, labels: {{ $labels }}}
{{- with $.Values.controlPlane.advanced.serviceAccount.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}
---
# Like the real one, it has rights that the provisioner has not.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: vc-{{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [""], resources: [pods, pods/exec, endpoints], verbs: [create]}
  {{- range .Values.rbac.role.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: vc-{{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vc-{{ $name }}}
subjects: [{kind: ServiceAccount, name: vc-{{ $name }}, namespace: {{ .Release.Namespace }}}]
{{- $snapshots := and (semverCompare "<0.36.0" .Chart.Version) (dig "enableVolumeSnapshotRules" "enabled" true .Values.rbac) }}
{{- if or $snapshots .Values.sync.fromHost.storageClasses.enabled }}
{{- $wide := printf "vc-%s-v-%s" $name .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $wide }}, labels: {{ $labels }}}
rules:
  {{- if $snapshots }}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshotclasses], verbs: [get, list, watch]}
  {{- end }}
  {{- if .Values.sync.fromHost.storageClasses.enabled }}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $wide }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $wide }}}
subjects: [{kind: ServiceAccount, name: vc-{{ $name }}, namespace: {{ .Release.Namespace }}}]
{{- end }}
