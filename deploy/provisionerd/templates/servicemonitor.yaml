{{- if and .Values.deploy .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "provisionerd.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A pod that drains or has lost Coder is worth scraping too.
  publishNotReadyAddresses: true
  selector: {{- include "provisionerd.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 2112, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "provisionerd.metadata" . | nindent 2 }}
  {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "provisionerd.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
