{{- define "provisionerd.name" -}}
{{- if contains "provisionerd" .Release.Name }}{{ .Release.Name }}{{ else }}{{ printf "%s-provisionerd" .Release.Name | trunc 63 | trimSuffix "-" }}{{ end }}
{{- end }}

{{/* For objects outside any namespace, which releases of one name must not share. */}}
{{- define "provisionerd.clusterName" -}}
{{ include "provisionerd.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "provisionerd.workspaceRole" -}}
{{ include "provisionerd.clusterName" . }}.workspace
{{- end }}

{{- define "provisionerd.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "provisionerd.name" .) }}
{{- end }}

{{- define "provisionerd.serviceAccountNamespace" -}}
{{- if and .Values.deploy .Values.serviceAccount.namespace (ne .Values.serviceAccount.namespace .Release.Namespace) }}
{{- fail "serviceAccount.namespace needs deploy=false: a pod's service account is in the pod's namespace" }}
{{- end -}}
{{ .Values.serviceAccount.namespace | default .Release.Namespace }}
{{- end }}

{{- define "provisionerd.user" -}}
system:serviceaccount:{{ include "provisionerd.serviceAccountNamespace" . }}:{{ include "provisionerd.serviceAccount" . }}
{{- end }}

{{- define "provisionerd.selector" -}}
app.kubernetes.io/name: provisionerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "provisionerd.labels" -}}
{{ include "provisionerd.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "provisionerd.metadata" -}}
name: {{ include "provisionerd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "provisionerd.labels" . | nindent 2 }}
{{- end }}

{{- define "provisionerd.settings" -}}
{{- $own := dict "drainTimeout" (printf "%ds" (int .Values.drainSeconds)) }}
{{- if .Values.rbac.create }}{{ $_ := set $own "workspaceRole" (include "provisionerd.workspaceRole" .) }}{{ end }}
{{- toYaml (merge $own .Values.settings) }}
{{- end }}

{{- define "provisionerd.image" -}}
{{- required "image.repository is not set: build the Dockerfile and push the image to your registry" .Values.image.repository }}
{{- if .Values.image.digest }}@{{ .Values.image.digest }}{{ else }}:{{ required "set image.tag or image.digest" .Values.image.tag }}{{ end }}
{{- end }}

{{/* Selects the requests of a vcluster's syncer, and the dry run by which a start learns that a policy is in force. */}}
{{- define "provisionerd.fromWorkspace" -}}
request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') || request.dryRun && request.name == 'policy-probe'
{{- end }}
