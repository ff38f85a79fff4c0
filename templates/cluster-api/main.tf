# A cluster of any Cluster API provider, from a ClusterClass. See docs/clusters.md.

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
  description = "The namespace with the ClusterClass and the cloud's credentials. It must be in --given-namespaces."
  default     = "clusters"
}

variable "class" {
  description = "The ClusterClass."
  default     = "workspace"
}

variable "workers" {
  description = "The number of workers, of the class default-worker."
  type        = number
  default     = 1
}

resource "workspace_cluster" "main" {
  cluster_api {
    namespace = var.namespace
    # For the namespace's own ClusterResourceSets, which bring a network plugin and storage.
    labels = { purpose = "workspace" }
    spec = yamlencode({
      topology = merge(
        { classRef = { name = var.class }, version = "v1.34.3" },
        var.workers == 0 ? {} : { workers = { machineDeployments = [{ class = "default-worker", name = "main", replicas = var.workers }] } },
      )
    })
  }

  timeouts {
    start  = "30m"
    delete = "30m"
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
