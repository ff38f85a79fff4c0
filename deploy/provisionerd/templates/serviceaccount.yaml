{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "provisionerd.serviceAccount" . }}
  namespace: {{ include "provisionerd.serviceAccountNamespace" . | quote }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
