# What the provisioner may do in a namespace from which Terraform's workspaces move. It reads
# a claim through a pod. Whoever may make pods in a namespace can read its Secrets too.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch]
