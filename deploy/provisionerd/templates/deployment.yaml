{{- if .Values.deploy }}
{{- $coder := .Values.coder }}
{{- $variable := get (dict "key" "CODER_PROVISIONER_DAEMON_KEY" "psk" "CODER_PROVISIONER_DAEMON_PSK" "token" "CODER_SESSION_TOKEN") $coder.credential.type }}
{{- if and (eq $coder.credential.type "key") (or $coder.tags $coder.organization) }}
{{- fail "a provisioner key fixes the tags and the organization: remove coder.tags and coder.organization" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "provisionerd.metadata" . | nindent 2 }}
spec:
  # Coder hands each job to one worker, so replicas need no leader.
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "provisionerd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "provisionerd.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/settings: {{ include "provisionerd.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 90 }}
      {{- include "provisionerd.pod" . | trim | nindent 6 }}
      containers:
        - name: provisionerd
          args: [start]
          # All is in the environment, so that `kubectl exec ... provisionerd doctor` checks the same.
          env:
            - name: CODER_URL
              value: {{ required "coder.url is not set" $coder.url | quote }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef:
                  name: {{ required "coder.credential.secretName is not set" $coder.credential.secretName | quote }}
                  key: {{ $coder.credential.secretKey | default $coder.credential.type | quote }}
            {{- with $coder.organization }}
            - {name: CODER_ORGANIZATION, value: {{ quote . }}}
            {{- end }}
            {{- with $coder.tags }}
            {{- $tags := list }}
            {{- range $key, $value := . }}{{ $tags = append $tags (printf "%s=%s" $key $value) }}{{ end }}
            - {name: CODER_PROVISIONERD_TAGS, value: {{ join "," $tags | quote }}}
            {{- end }}
            {{- if eq .Values.logFormat "json" }}
            - {name: CODER_PROVISIONER_DAEMON_LOGGING_JSON, value: /dev/stderr}
            - {name: CODER_PROVISIONER_DAEMON_LOGGING_HUMAN, value: /dev/null}
            {{- end }}
            - {name: CODER_PROMETHEUS_ENABLE, value: "true"}
            - {name: CODER_PROMETHEUS_ADDRESS, value: ":2112"}
            {{- include "provisionerd.env" . | trim | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 2112}
          # Patient, since a restart ends the running builds.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "provisionerd.container" . | trim | nindent 10 }}
{{- end }}
