{{- if .Values.rbac.create }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "provisionerd.clusterName" . }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
rules:
  {{- .Files.Get "rbac/daemon.yaml" | trim | replace "provisionerd-workspace" (include "provisionerd.workspaceRole" .) | nindent 2 }}
  {{- with .Values.rbac.vclusterClusterRules }}
  # Kubernetes lets an account grant only the rights that it has.
  {{- toYaml . | nindent 2 }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "provisionerd.clusterName" . }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "provisionerd.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "provisionerd.serviceAccount" . }}
    namespace: {{ include "provisionerd.serviceAccountNamespace" . | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "provisionerd.workspaceRole" . }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
rules:
  {{- .Files.Get "rbac/workspace.yaml" | trim | nindent 2 }}
  {{- .Files.Get "rbac/installer.yaml" | trim | nindent 2 }}
  {{- with .Values.rbac.extraWorkspaceRules }}{{ toYaml . | nindent 2 }}{{ end }}
{{- range .Values.settings.givenNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "provisionerd.clusterName" $ }}
  namespace: {{ quote . }}
  labels: {{- include "provisionerd.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "provisionerd.workspaceRole" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "provisionerd.serviceAccount" $ }}
    namespace: {{ include "provisionerd.serviceAccountNamespace" $ | quote }}
{{- end }}
{{- end }}
