terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

variable "provisioner_tag" {
  default = "vcluster"
}

variable "image" {
  default = "codercom/enterprise-base:ubuntu"
}

data "coder_workspace_tags" "route" {
  count = var.provisioner_tag == "" ? 0 : 1
  tags  = { provisioner = var.provisioner_tag }
}

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "workspace_cluster" "main" {
}

resource "workspace_volume" "home" {
  name = "home"
  size = "1Gi"
}

resource "workspace_pod" "dev" {
  count    = data.coder_workspace.me.start_count
  agent_id = coder_agent.main.id
  image    = var.image
  mount {
    volume = workspace_volume.home.name
    path   = "/home/coder"
  }
}
