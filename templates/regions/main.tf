# A vcluster in the management cluster of the chosen region. See docs/clusters.md.

terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

data "coder_workspace_tags" "route" {
  tags = { provisioner = "vcluster" }
}

data "coder_parameter" "region" {
  name         = "region"
  display_name = "Region"
  default      = "eu"

  # Each value is a name in --management-clusters.
  option {
    name  = "Europe"
    value = "eu"
  }
  option {
    name  = "United States"
    value = "us"
  }
}

resource "workspace_cluster" "main" {
  management_cluster = data.coder_parameter.region.value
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
