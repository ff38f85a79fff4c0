{{- if .Values.admissionPolicy.confineIngresses }}
{{- $name := printf "%s.backends" (include "provisionerd.clusterName" .) }}
# An ingress controller fetches from wherever a Service leads, and no workspace's NetworkPolicy holds it back.
# This policy does not ask whether an Ingress names the Service, since two writes at once would each pass such a check.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [services, endpoints], operations: [CREATE, UPDATE]}
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], resources: [endpointslices], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: from-workspace
      expression: {{ include "provisionerd.fromWorkspace" . }}
  variables:
    - name: publishes
      expression: namespaceObject.metadata.?annotations[?'provisionerd/ingress-suffix'].orValue('') != ''
    - name: fault
      expression: {{ .Files.Get "cel/backend-fault.cel" | toJson }}
  validations:
    - expression: "!variables.publishes || variables.fault == ''"
      reason: Forbidden
      messageExpression: "'this is not published: ' + variables.fault"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- $name = printf "%s.routes" (include "provisionerd.clusterName" .) }}
---
# A workspace may have such Services from the time before it published Ingresses. This is evaluated for each Service of the namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Service}
  matchConstraints:
    namespaceSelector:
      matchLabels:
        provisionerd/ingresses: confined
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: from-workspace
      expression: {{ include "provisionerd.fromWorkspace" . }}
  validations:
    - expression: >-
        params.spec.type != 'ExternalName' && has(params.spec.selector) ||
        !object.spec.?rules.orValue([]).exists(rule, rule.?http.?paths.orValue([]).exists(path, path.backend.?service.?name.orValue('') == params.metadata.name))
      reason: Forbidden
      messageExpression: >-
        'this Ingress is not published: its Service ' + params.metadata.?annotations[?'vcluster.loft.sh/object-name'].orValue(params.metadata.name) +
        ' must select pods, and may not be an ExternalName or have hand-made endpoints'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
