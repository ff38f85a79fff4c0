{{- if and .Values.admissionPolicy.confine .Values.rbac.vclusterClusterRules }}
{{- $name := printf "%s.cluster-roles" (include "provisionerd.clusterName" .) }}
# RBAC lets an account hand on any right that it has, the provisioner's own too. This limits
# it to rbac.vclusterClusterRules, in the one ClusterRole and binding that each vcluster's chart makes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "provisionerd.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [clusterroles, clusterrolebindings], operations: ["*"]}
  matchConditions:
    - name: provisioner
      expression: {{ printf "request.userInfo.username == %q" (include "provisionerd.user" .) | quote }}
  variables:
    - name: granted
      {{- $granted := list }}
      {{- range .Values.rbac.vclusterClusterRules }}{{ $granted = append $granted (pick . "apiGroups" "resources" "verbs") }}{{ end }}
      expression: {{ toJson $granted | quote }}
    - name: rules
      expression: "object != null && has(object.rules) && object.rules != null ? object.rules : []"
  validations:
    - expression: request.name.startsWith('vc-workspace-v-coder-')
      reason: Forbidden
      message: provisionerd may write only the ClusterRoles and ClusterRoleBindings of its vclusters
    - expression: object == null || !has(object.roleRef) || object.roleRef.name == request.name
      reason: Forbidden
      message: provisionerd may bind only a vcluster's own ClusterRole
    - expression: >-
        variables.rules.all(r, !has(r.nonResourceURLs) && r.apiGroups.all(g, r.resources.all(k, r.verbs.all(v,
          variables.granted.exists(a,
            (g in a.apiGroups || '*' in a.apiGroups) && (k in a.resources || '*' in a.resources) && (v in a.verbs || '*' in a.verbs))))))
      reason: Forbidden
      message: the ClusterRole has rules that are not among the rbac.vclusterClusterRules of provisionerd's chart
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
