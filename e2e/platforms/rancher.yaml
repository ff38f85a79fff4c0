# Rancher's webhook, after psalabels.go in rancher/webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rancher}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
  validations:
    - expression: >-
        !object.metadata.?labels.orValue({}).exists(key, key.startsWith('pod-security.kubernetes.io/')) ||
        authorizer.group('management.cattle.io').resource('projects').check('updatepsa').allowed()
      message: Unauthorized
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rancher}
spec: {policyName: rancher, validationActions: [Deny]}
