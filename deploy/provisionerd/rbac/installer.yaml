# What the built-in installer may do in a workspace's namespace, besides workspace.yaml.

# The objects of vcluster's chart.
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, create, patch, delete]
# The control plane's Role depends on the chart's version and values. A Role has no effect outside its namespace.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles]
  verbs: [get, create, patch, delete, escalate, bind]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [patch, delete]

# What a Cluster refers to, where Cluster API is installed.
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [workspaceclusters]
  verbs: [get, create, patch, delete]
