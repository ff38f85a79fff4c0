terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}

data "coder_workspace" "me" {}

data "coder_workspace_tags" "route" {
  tags = { provisioner = "vcluster" }
}

data "coder_parameter" "repository" {
  name         = "repository"
  display_name = "Repository"
  description  = "It is cloned into your home at the first start."
  default      = "https://github.com/coder/coder"
}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

module "git-clone" {
  count    = data.coder_workspace.me.start_count
  source   = "registry.coder.com/coder/git-clone/coder"
  version  = "~> 2.0"
  agent_id = coder_agent.main.id
  url      = data.coder_parameter.repository.value
  base_dir = "/home/coder"
}

module "code-server" {
  count    = data.coder_workspace.me.start_count
  source   = "registry.coder.com/coder/code-server/coder"
  version  = "~> 1.5"
  agent_id = coder_agent.main.id
  folder   = module.git-clone[0].repo_dir
}

module "jetbrains" {
  count    = data.coder_workspace.me.start_count
  source   = "registry.coder.com/coder/jetbrains/coder"
  version  = "~> 1.4"
  agent_id = coder_agent.main.id
  folder   = module.git-clone[0].repo_dir
}

resource "workspace_cluster" "main" {}

resource "workspace_volume" "home" {
  name = "home"
  size = "10Gi"
}

resource "workspace_pod" "dev" {
  count    = data.coder_workspace.me.start_count
  agent_id = coder_agent.main.id
  image    = "docker.io/codercom/enterprise-base:ubuntu"
  requests = { cpu = "500m", memory = "1Gi" }
  limits   = { cpu = "4", memory = "8Gi" }

  mount {
    volume = workspace_volume.home.name
    path   = "/home/coder"
  }
}
