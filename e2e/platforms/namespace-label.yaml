# A company's rule, as Kyverno or Gatekeeper would enforce it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: namespace-label}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  validations:
    - expression: "'cost-center' in object.metadata.labels"
      message: every namespace needs the label cost-center
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: namespace-label}
spec: {policyName: namespace-label, validationActions: [Deny]}
