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
      serviceAccountName: {{ include "provisionerd.serviceAccount" . }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 90 }}
      # A Service named provisionerd would add variables with the settings' prefix.
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}{{ toYaml (dict $key .) | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: provisionerd
          image: {{ include "provisionerd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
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
            {{- if .Values.extraCAs }}
            - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/provisionerd-cas"}
            {{- end }}
            - {name: CODER_PROMETHEUS_ENABLE, value: "true"}
            - {name: CODER_PROMETHEUS_ADDRESS, value: ":2112"}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
            - {name: PROVISIONERD_CONFIG, value: /etc/provisionerd/settings.yaml}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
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
          # Shows a refusal in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/provisionerd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.extraCAs }}
            - {name: cas, mountPath: /etc/provisionerd-cas, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "provisionerd.name" . }}}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraCAs }}
        - name: cas
          projected:
            sources:
              {{- range $i, $source := . }}
              {{- range $kind, $entry := $source }}
              - {{ $kind }}:
                  name: {{ quote $entry.name }}
                  items: [{key: {{ quote $entry.key }}, path: {{ $i }}.pem}]
              {{- end }}
              {{- end }}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
