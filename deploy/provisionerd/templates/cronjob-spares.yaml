{{- if (.Values.spares).schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ printf "%.45s" .Release.Name | trimSuffix "-" }}-spares
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.spares.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 900
      template:
        metadata:
          labels: {{- toYaml .Values.podLabels | nindent 12 }}
          annotations: {{- toYaml .Values.podAnnotations | nindent 12 }}
        spec:
          restartPolicy: Never
          {{- include "provisionerd.pod" . | trim | nindent 10 }}
          containers:
            - name: provisionerd
              args: [spares, fill, --max-age, {{ quote .Values.spares.maxAge }}]
              env:
                - name: CODER_URL
                  value: {{ required "coder.url is not set" .Values.coder.url | quote }}
                - name: CODER_SESSION_TOKEN
                  valueFrom:
                    secretKeyRef: {name: {{ required "spares.tokenSecret is not set" .Values.spares.tokenSecret | quote }}, key: token}
                {{- include "provisionerd.env" . | trim | nindent 16 }}
              {{- include "provisionerd.container" . | trim | nindent 14 }}
{{- end }}
