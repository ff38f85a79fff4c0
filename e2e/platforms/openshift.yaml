# OpenShift, after its documentation of the SecurityContextConstraints restricted-v2. All namespaces have one range here.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
# A pod that states no user or fsGroup gets the first of the range.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: openshift-assigns}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  reinvocationPolicy: Never
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{securityContext: Object.spec.securityContext{
            runAsUser: object.spec.?securityContext.?runAsUser.orValue(1000680000),
            fsGroup: object.spec.?securityContext.?fsGroup.orValue(1000680000)}}}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, c, !has(c.securityContext), JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/securityContext',
            value: Object.spec.containers.securityContext{allowPrivilegeEscalation: false, capabilities: Object.spec.containers.securityContext.capabilities{drop: ['ALL']}}})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: openshift-assigns}
spec: {policyName: openshift-assigns}
---
# Any other user or fsGroup is refused, and so are added capabilities.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: openshift-restricted}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: contexts
      expression: (object.spec.containers + object.spec.?initContainers.orValue([])).filter(c, has(c.securityContext)).map(c, c.securityContext)
    - name: ids
      expression: >-
        variables.contexts.map(c, c.?runAsUser.orValue(1000680000)) +
        [object.spec.?securityContext.?runAsUser.orValue(0), object.spec.?securityContext.?fsGroup.orValue(0)]
  validations:
    - expression: variables.ids.all(id, id >= 1000680000 && id < 1000690000)
      message: "unable to validate against any security context constraint: must be in the ranges: [1000680000, 1000689999]"
    - expression: variables.contexts.all(c, c.?capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE'))
      message: "unable to validate against any security context constraint: capability may not be added"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: openshift-restricted}
spec: {policyName: openshift-restricted, validationActions: [Deny]}
---
# Whoever writes a pod's address into Endpoints needs a right of OpenShift's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: openshift-endpoints}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {app.kubernetes.io/managed-by: provisionerd}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [endpoints]}
  matchConditions:
    - name: not-kubernetes-itself
      expression: "!request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
  validations:
    - expression: >-
        !has(object.subsets) ||
        authorizer.group('').resource('endpoints').subresource('restricted').namespace(request.namespace).check('create').allowed()
      message: endpoint address is not allowed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: openshift-endpoints}
spec: {policyName: openshift-endpoints, validationActions: [Deny]}
