# What the provisioner may do in the whole cluster. The admission policy confines
# the writes to the namespaces of its workspaces.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create, patch, delete]
# It gives itself all other rights one namespace at a time.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [get, create]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [provisionerd-workspace]
  verbs: [get, bind]
# The addresses of the API server, the nodes and the pods, for the workspaces'
# NetworkPolicies. Builds work without these, and warn.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  resourceNames: [kubernetes]
  verbs: [get]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list]
- apiGroups: [crd.projectcalico.org]
  resources: [ippools]
  verbs: [list]
# For `provisionerd doctor`.
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [list]
