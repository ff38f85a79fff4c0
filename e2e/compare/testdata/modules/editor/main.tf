terraform {
  required_version = ">= 1.0"
  required_providers {
    coder = { source = "coder/coder", version = ">= 2.5" }
  }
}

variable "agent_id" { type = string }

variable "folder" {
  type = string
  validation {
    condition     = startswith(var.folder, "/")
    error_message = "The folder must be absolute."
  }
}

variable "extensions" {
  type    = list(string)
  default = []
}

variable "settings" {
  type    = any
  default = {}
}

resource "random_password" "token" {
  length    = 64
  special   = false
  min_upper = 40
}

resource "coder_script" "install" {
  agent_id     = var.agent_id
  display_name = "Editor"
  run_on_start = true
  script = templatefile("${path.module}/run.sh", {
    extensions = var.extensions
    settings   = replace(jsonencode(var.settings), "\"", "\\\"")
    token      = random_password.token.result
  })
}

resource "coder_app" "editor" {
  agent_id = var.agent_id
  slug     = "editor"
  url      = "http://localhost:13337/?folder=${urlencode(var.folder)}&token=${random_password.token.result}"
}
