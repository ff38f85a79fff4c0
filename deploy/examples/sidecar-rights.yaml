# Values for this project's chart: rights and settings for Coder's own service
# account, and no Deployment. Install it in Coder's namespace.
deploy: false
# Coder's chart fixes the pod's grace period at 60 seconds.
drainSeconds: 40
serviceAccount:
  create: false
  name: coder
admissionPolicy:
  # Coder's Terraform templates use this account too. List the namespaces that they write in.
  givenNamespaces: [coder]
