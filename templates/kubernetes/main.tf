# A template for Terraform's Kubernetes provider, and the one line that gives each
# workspace a cluster of its own. See docs/terraform.md.

resource "workspace_cluster" "main" {}

terraform {
  required_providers {
    coder      = { source = "coder/coder" }
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

provider "kubernetes" {
  config_path = "~/.kube/config"
}

variable "namespace" {
  default = "workspaces"
}

variable "image" {
  default = "docker.io/codercom/enterprise-base:ubuntu"
}

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "kubernetes_persistent_volume_claim_v1" "home" {
  wait_until_bound = false
  metadata {
    name      = "home-${data.coder_workspace.me.id}"
    namespace = var.namespace
  }
  spec {
    access_modes = ["ReadWriteOnce"]
    resources {
      requests = { storage = "10Gi" }
    }
  }
}

resource "kubernetes_config_map_v1" "settings" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = "settings"
    namespace = var.namespace
  }
  data = { EDITOR = "vi" }
}

resource "kubernetes_pod_v1" "dev" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = lower(data.coder_workspace.me.name)
    namespace = var.namespace
  }
  spec {
    security_context {
      fs_group = 1000
    }
    container {
      name    = "shell"
      image   = var.image
      command = ["sh", "-c", coder_agent.main.init_script]
      env {
        name  = "CODER_AGENT_TOKEN"
        value = coder_agent.main.token
      }
      env_from {
        config_map_ref {
          name = kubernetes_config_map_v1.settings[0].metadata[0].name
        }
      }
      volume_mount {
        name       = "home"
        mount_path = "/home/coder"
      }
    }
    volume {
      name = "home"
      persistent_volume_claim {
        claim_name = kubernetes_persistent_volume_claim_v1.home.metadata[0].name
      }
    }
  }
}
