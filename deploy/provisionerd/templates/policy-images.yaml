{{- if .Values.admissionPolicy.confineIngresses }}
{{- $name := printf "%s.images" (include "provisionerd.clusterName" .) }}
# A node runs an image that it has already without asking for a login. A workspace's own registry
# has a host that ends in the workspace's id, so this makes the pods of all others ask the registry.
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
        app.kubernetes.io/managed-by: provisionerd
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers], operations: [CREATE, UPDATE]}
  variables:
    - name: own
      expression: "'-' + namespaceObject.metadata.labels[?'com.coder.workspace.id'].orValue('').find('[^-]*$') + '.'"
    # For the pod and, in an update, for its earlier version: the images that the node may take from its cache.
    - name: cached
      expression: >-
        [dyn(object), dyn(oldObject)].map(pod, pod == null ? [] :
          (pod.spec.containers + pod.spec.?initContainers.orValue([]) + pod.spec.?ephemeralContainers.orValue([]))
            .filter(c, c.?imagePullPolicy.orValue('') != 'Always').map(c, c.?image.orValue('')) +
          pod.spec.?volumes.orValue([]).filter(v, has(v.image) && v.image.?pullPolicy.orValue('') != 'Always').map(v, v.image.?reference.orValue('')))
    - name: foreign
      expression: >-
        variables.cached[0].filter(image, !(image in variables.cached[1]) &&
          image.matches('^[^/.]*-[0-9a-f]{12}[.][^/]+/') && !image.find('^[^/.]*[.]').endsWith(variables.own))
  validations:
    - expression: size(variables.foreign) == 0
      reason: Forbidden
      messageExpression: "'the image ' + string(variables.foreign[0]) + ' seems to be in the registry of another workspace, so it needs imagePullPolicy: Always'"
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
