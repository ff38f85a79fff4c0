# CRI-O 1.34 refuses an image's name that has no registry. It does so on the node, and this policy a moment earlier.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cri-o}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: (object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.image.matches('^[^/]+[.:][^/]+/'))
      message: short name mode is enforcing
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cri-o}
spec: {policyName: cri-o, validationActions: [Deny]}
