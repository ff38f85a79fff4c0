{{- if .Values.rbac.create }}
{{- range .Values.settings.terraformNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "provisionerd.clusterName" $ }}.terraform
  namespace: {{ quote . }}
  labels: {{- include "provisionerd.labels" $ | nindent 4 }}
rules:
  {{- $.Files.Get "rbac/terraform.yaml" | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "provisionerd.clusterName" $ }}.terraform
  namespace: {{ quote . }}
  labels: {{- include "provisionerd.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "provisionerd.clusterName" $ }}.terraform
subjects:
  - kind: ServiceAccount
    name: {{ include "provisionerd.serviceAccount" $ }}
    namespace: {{ include "provisionerd.serviceAccountNamespace" $ | quote }}
{{- end }}
{{- end }}
