{{- if .Values.admissionPolicy.confineIngresses }}
{{- $name := printf "%s.ingresses" (include "provisionerd.clusterName" .) }}
# An ingress controller serves any host that an Ingress names, or that one of its annotations does.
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
        provisionerd/ingresses: confined
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: from-workspace
      expression: {{ include "provisionerd.fromWorkspace" . }}
  variables:
    - name: suffix
      expression: namespaceObject.metadata.?annotations[?'provisionerd/ingress-suffix'].orValue('')
    - name: class
      expression: namespaceObject.metadata.?annotations[?'provisionerd/ingress-class'].orValue('')
    - name: annotations
      expression: namespaceObject.metadata.?annotations[?'provisionerd/ingress-annotations'].orValue('').split(',')
    - name: fault
      expression: {{ .Files.Get "cel/ingress-fault.cel" | toJson }}
  validations:
    - expression: variables.fault == ''
      reason: Forbidden
      messageExpression: "'this Ingress is not published: ' + variables.fault"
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
