apiVersion: v1
kind: ConfigMap
metadata: {{- include "provisionerd.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- include "provisionerd.settings" . | nindent 4 }}
