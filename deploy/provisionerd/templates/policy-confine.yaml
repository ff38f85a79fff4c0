{{- if .Values.admissionPolicy.confine }}
{{- $name := printf "%s.confine" (include "provisionerd.clusterName" .) }}
# RBAC cannot limit a role to the namespaces that its holder creates. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"], scope: Namespaced}
      - {apiGroups: [""], apiVersions: ["*"], resources: ["namespaces", "namespaces/*"], operations: ["*"]}
  matchConditions:
    - name: provisioner
      expression: {{ printf "request.userInfo.username == %q" (include "provisionerd.user" .) | quote }}
  variables:
    - name: onNamespace
      expression: request.resource.group == '' && request.resource.resource == 'namespaces'
    # A namespace must be a workspace's before a change and after it, so no other can be relabelled.
    - name: namespaces
      expression: "variables.onNamespace ? [dyn(object), dyn(oldObject)].filter(n, n != null) : [dyn(namespaceObject)]"
    - name: own
      expression: >-
        variables.namespaces.all(n,
          n.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'provisionerd' &&
          n.metadata.name == 'coder-' + n.metadata.?labels[?'provisionerd/spare-id'].or(n.metadata.?labels[?'com.coder.workspace.id']).orValue(''))
    - name: given
      expression: {{ printf "!variables.onNamespace && request.namespace in %s" (toJson (concat .Values.admissionPolicy.givenNamespaces (default list .Values.settings.givenNamespaces) | default list)) | quote }}
    - name: moving
      expression: {{ printf "request.resource.resource == 'pods' && request.namespace in %s && request.name.startsWith('provisionerd-transfer-')" (toJson (default list .Values.settings.terraformNamespaces)) | quote }}
  validations:
    - expression: variables.given || variables.moving || variables.own
      reason: Forbidden
      message: provisionerd may write only in the namespaces of its workspaces, and in the givenNamespaces of its chart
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
