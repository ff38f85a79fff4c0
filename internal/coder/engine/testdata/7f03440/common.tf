data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "random_password" "db" {
  length  = 20
  special = false
  keepers = { generation = "1" }
}

resource "random_string" "suffix" {
  length  = 8
  special = false
}

resource "random_id" "seed" {
  byte_length = 8
}

resource "random_uuid" "instance" {}

resource "workspace_volume" "home" {
  name = "home"
  size = "1Gi"
}

resource "workspace_manifest" "settings" {
  content = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "settings" } })
}

resource "workspace_pod" "dev" {
  count    = data.coder_workspace.me.start_count
  agent_id = coder_agent.main.id
  image    = "codercom/enterprise-base:ubuntu"
  env = {
    KEPT_PASSWORD   = random_password.db.result
    KEPT_STRING     = random_string.suffix.result
    KEPT_ID         = random_id.seed.hex
    KEPT_UUID       = random_uuid.instance.result
    KEPT_FIRST_NAME = data.coder_workspace.me.name
  }
  mount {
    volume = workspace_volume.home.name
    path   = "/home/coder"
  }
  lifecycle {
    ignore_changes = [env["KEPT_FIRST_NAME"]]
  }
}
