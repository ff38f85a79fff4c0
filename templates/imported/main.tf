# A workspace in its owner's cluster, which the provisioner cannot reach. See docs/clusters.md.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

data "coder_workspace_tags" "route" {
  tags = { provisioner = "vcluster" }
}

data "coder_parameter" "rotation" {
  name         = "rotation"
  display_name = "Token number"
  description  = "Raise it to void the agent's token. Then run the import command again."
  type         = "number"
  default      = 1
  mutable      = true
}

resource "workspace_cluster" "main" {
  imported {
    rotation = data.coder_parameter.rotation.value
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
