apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  values: {{ toJson .Values | quote }}
  types: {{ printf "%T %T %v" .Values.large .Values.text .Values.large | quote }}
  release: {{ printf "%s %v %v" .Release.Namespace .Release.IsInstall (.Capabilities.APIVersions.Has "example.com/v1") | quote }}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: {{ .Release.Name }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: main, image: main}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-setup
  annotations: {helm.sh/hook: pre-install}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: main}]}
