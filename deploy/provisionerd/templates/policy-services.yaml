{{- define "provisionerd.outwardServices" }}
  matchConstraints:
    namespaceSelector:
      matchLabels:
        provisionerd/services: internal
    objectSelector:
      matchExpressions: [{key: vcluster.loft.sh/managed-by, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: outward
      expression: object.spec.type in ['LoadBalancer', 'NodePort'] && (oldObject == null || oldObject.spec.type != object.spec.type)
{{- end }}
{{- if .Values.admissionPolicy.internalServices }}
{{- $name := printf "%s.services" (include "provisionerd.clusterName" .) }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- if $api }}
# vcluster creates a Service here before its own API server has seen it, so only this cluster can make it a ClusterIP.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  {{- include "provisionerd.outwardServices" . }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: {{ .Files.Get "cel/internal-service.cel" | toJson }}
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- else }}
# The quota would refuse such a Service too, without saying what to do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  {{- include "provisionerd.outwardServices" . }}
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        a workspace has no load balancers or node ports. Use the type ClusterIP, or run `kubectl apply --server-side -f FILE`, which makes it one.
        For a chart, set its Service's type, most often with `helm upgrade --install NAME CHART --set service.type=ClusterIP`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
