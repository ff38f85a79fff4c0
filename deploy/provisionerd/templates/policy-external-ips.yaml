{{- if .Values.admissionPolicy.denyExternalIPs }}
{{- $name := printf "%s.external-ips" (include "provisionerd.clusterName" .) }}
# vcluster copies a Service's externalIPs to the host, where they would draw in
# other tenants' traffic to those addresses (CVE-2020-8554).
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        provisionerd/external-ips: deny
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  validations:
    # A Service from before the policy must still be able to lose its finalizers.
    - expression: size(object.spec.?externalIPs.orValue([])) == 0 || has(object.metadata.deletionTimestamp) && object.spec == oldObject.spec
      reason: Forbidden
      message: a Service in this workspace may not have externalIPs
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
