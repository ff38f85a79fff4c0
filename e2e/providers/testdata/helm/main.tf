# A chart with a CRD and a hook, beside an agent in a StatefulSet.

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "helm_release" "app" {
  name             = "app"
  chart            = "${path.module}/chart"
  namespace        = "apps"
  create_namespace = true
  values = [
    yamlencode({ greeting = "hello", large = 12345678, nested = { a = 1, b = 2 } }),
    "nested: {b: null, c: [1, 2]}",
  ]
  set = [
    { name = "nested.d", value = "true" },
    { name = "text", value = "007", type = "string" },
    { name = "dotted\\.key", value = "a,b", type = "literal" },
  ]
  set_list      = [{ name = "list", value = ["a", "2"] }]
  set_sensitive = [{ name = "password", value = "not-for-logs" }]
}

resource "helm_release" "session" {
  count            = data.coder_workspace.me.start_count
  depends_on       = [helm_release.app]
  name             = "session"
  chart            = "./chart"
  skip_crds        = true
  disable_webhooks = true
  wait             = false
}

resource "coder_metadata" "app" {
  count       = data.coder_workspace.me.start_count
  resource_id = helm_release.app.id
  item {
    key   = "revision"
    value = "${helm_release.app.status} ${helm_release.app.metadata.revision} ${helm_release.app.version}"
  }
}

resource "kubernetes_stateful_set" "dev" {
  count = data.coder_workspace.me.start_count
  metadata {
    name = "dev"

  }
  spec {
    service_name = "dev"
    selector {
      match_labels = { app = "a" }
      match_expressions {
        key      = "tier"
        operator = "In"
        values   = ["b", "a"]
      }
    }
    template {
      metadata {
        labels = { app = "a", tier = "a" }
      }
      spec {
        container {
          name    = "shell"
          image   = "shell"
          command = ["sh", "-c"]
          args    = [coder_agent.main.init_script]
          env {
            name  = "CODER_AGENT_TOKEN"
            value = coder_agent.main.token
          }
          volume_mount {
            name       = "home"
            mount_path = "/home"
          }

        }

      }

    }
    volume_claim_template {
      metadata {
        name = "home"

      }
      spec {
        access_modes = ["ReadWriteOnce"]
        resources {
          requests = { storage = "1Gi" }
        }

      }

    }

  }

}
