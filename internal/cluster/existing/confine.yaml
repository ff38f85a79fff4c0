# The role admin may write NetworkPolicies and Services. With those, an owner could open every
# address to their pods, or draw in the traffic of others. One policy serves all workspaces of a cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: provisionerd-confine-owners
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        app.kubernetes.io/managed-by: provisionerd
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: in-an-owners-namespace
      expression: request.namespace.startsWith('workspace-')
    # An owner can lend their role to anybody, so they are known by their rights. Whoever may change the quota is no owner.
    - name: by-an-owner
      expression: >-
        !['create', 'delete'].exists(verb,
          authorizer.group('').resource('resourcequotas').namespace(request.namespace).check(verb).allowed())
  variables:
    - name: isPolicy
      expression: request.resource.resource == 'networkpolicies'
  validations:
    - expression: "!variables.isPolicy || oldObject == null || oldObject.metadata.name != 'workspace'"
      reason: Forbidden
      message: the NetworkPolicy workspace confines this workspace, and only its template changes it
    # Policies add up, so any further rule for egress would loosen the workspace's own.
    - expression: >-
        !variables.isPolicy || object == null || object.spec.?egress.orValue([]).all(rule,
          size(rule.?to.orValue([])) > 0 && rule.to.all(peer, !has(peer.ipBlock) && !has(peer.namespaceSelector)))
      reason: Forbidden
      message: >-
        a NetworkPolicy in a workspace may allow egress only to the workspace's own pods, by a podSelector.
        Remove the other egress rules, or switch the chart's NetworkPolicy off
    - expression: >-
        variables.isPolicy || size(object.spec.?externalIPs.orValue([])) == 0 ||
        namespaceObject.metadata.labels[?'provisionerd/external-ips'].orValue('') == 'allow' ||
        has(object.metadata.deletionTimestamp) && object.spec == oldObject.spec
      reason: Forbidden
      message: a Service in this workspace may not have externalIPs
    # An ingress controller follows such a Service to any address, outside the workspace's NetworkPolicy.
    - expression: >-
        variables.isPolicy || object.spec.?type.orValue('') != 'ExternalName' ||
        has(object.metadata.deletionTimestamp) && object.spec == oldObject.spec
      reason: Forbidden
      message: a Service in this workspace may not be an ExternalName. Have its clients use that name directly
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: provisionerd-confine-owners
spec:
  policyName: provisionerd-confine-owners
  validationActions: [Deny]
