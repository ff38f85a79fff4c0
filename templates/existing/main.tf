# A namespace for each workspace, in a cluster that exists already. See docs/clusters.md.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

data "coder_workspace_tags" "route" {
  tags = { provisioner = "vcluster" }
}

variable "namespace" {
  description = "The namespace of the Secret. It must be in --given-namespaces."
  default     = "clusters"
}

variable "secret" {
  description = "The Secret with the cluster's kubeconfig."
  default     = "team"
}

resource "workspace_cluster" "main" {
  existing {
    namespace = var.namespace
    secret    = var.secret
  }
}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "workspace_volume" "home" {
  name = "home"
  size = "10Gi"
}

resource "workspace_pod" "dev" {
  count    = data.coder_workspace.me.start_count
  agent_id = coder_agent.main.id
  image    = "docker.io/codercom/enterprise-base:ubuntu"

  mount {
    volume = workspace_volume.home.name
    path   = "/home/coder"
  }
}
