# Each resource type and data source, with references between them.

provider "kubernetes" {
  config_path = "~/.kube/config"
}

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "kubernetes_namespace" "app" {
  metadata {
    name   = "app"
    labels = { team = "a" }
  }

}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "settings"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  data        = { a = "b", number = 1, shared = data.kubernetes_config_map.operator.data.key }
  binary_data = { bytes = "AAEC" }
  immutable   = true
}

resource "kubernetes_secret_v1" "login" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = "login"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  data        = { password = data.kubernetes_secret_v1.operator.data["key"], empty = "" }
  binary_data = { bytes = "AAEC" }
}

resource "kubernetes_service_account_v1" "app" {
  metadata {
    name      = "app"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  image_pull_secret {
    name = "pull"
  }
  secret {
    name = "login"
  }

}

resource "kubernetes_secret" "token" {
  metadata {
    name        = "token"
    namespace   = kubernetes_namespace.app.metadata.0.name
    annotations = { "kubernetes.io/service-account.name" = kubernetes_service_account_v1.app.metadata[0].name }
  }
  type = "kubernetes.io/service-account-token"
}

resource "kubernetes_role" "reader" {
  metadata {
    name      = "reader"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  rule {
    api_groups     = [""]
    resources      = ["pods", "configmaps"]
    resource_names = ["a"]
    verbs          = ["get", "list"]
  }

}

resource "kubernetes_role_binding_v1" "reader" {
  metadata {
    name      = "reader"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "Role"
    name      = kubernetes_role.reader.metadata.0.name
  }
  subject {
    kind = "ServiceAccount"
    name = "app"
  }
  subject {
    kind      = "User"
    name      = "ada"
    api_group = "rbac.authorization.k8s.io"
  }

}

resource "kubernetes_cluster_role_v1" "health" {
  metadata {
    name = "health"

  }
  rule {
    non_resource_urls = ["/healthz"]
    verbs             = ["get"]
  }

}

resource "kubernetes_cluster_role" "all" {
  metadata {
    name = "all"

  }
  aggregation_rule {
    cluster_role_selectors {
      match_labels = { app = "a" }
      match_expressions {
        key      = "tier"
        operator = "In"
        values   = ["b", "a"]
      }
    }

  }

}

resource "kubernetes_cluster_role_binding" "health" {
  metadata {
    name = "health"

  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "ClusterRole"
    name      = kubernetes_cluster_role_v1.health.id
  }
  subject {
    kind = "Group"
    name = "all"
  }

}

resource "kubernetes_deployment" "web" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = "web"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    replicas = "2"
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
          name  = "main"
          image = "main"
        }

      }

    }

  }

}

resource "kubernetes_stateful_set_v1" "db" {
  metadata {
    name      = "db"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    service_name          = "db"
    pod_management_policy = "Parallel"
    replicas              = 1
    selector {
      match_labels = { app = "a" }
      match_expressions {
        key      = "tier"
        operator = "In"
        values   = ["b", "a"]
      }
    }
    update_strategy {
      type = "RollingUpdate"
      rolling_update {
        partition = 0
      }

    }
    persistent_volume_claim_retention_policy {
      when_scaled = "Delete"
    }
    template {
      metadata {
        labels = { app = "a", tier = "a" }
      }
      spec {
        container {
          name  = "main"
          image = "main"
        }

      }

    }
    volume_claim_template {
      metadata {
        name = "data"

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

resource "kubernetes_daemonset" "logs" {
  metadata {
    name      = "logs"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    selector {
      match_labels = { app = "a" }
      match_expressions {
        key      = "tier"
        operator = "In"
        values   = ["b", "a"]
      }
    }
    strategy {
      rolling_update {
        max_unavailable = 2
      }

    }
    template {
      metadata {
        labels = { app = "a", tier = "a" }
      }
      spec {
        container {
          name  = "main"
          image = "main"
        }

      }

    }

  }

}

resource "kubernetes_job_v1" "migrate" {
  count      = data.coder_workspace.me.start_count
  depends_on = [kubernetes_stateful_set_v1.db]
  metadata {
    name      = "migrate"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    backoff_limit              = 0
    active_deadline_seconds    = 60
    ttl_seconds_after_finished = "600"
    pod_failure_policy {
      rule {
        action = "FailJob"
        on_exit_codes {
          container_name = "main"
          operator       = "In"
          values         = [42]
        }

      }
      rule {
        action = "Ignore"
        on_pod_condition {
          type = "DisruptionTarget"
        }

      }

    }
    template {
      metadata {

      }
      spec {
        container {
          name  = "main"
          image = "main"
        }

      }

    }

  }

}

resource "kubernetes_cron_job_v1" "backup" {
  metadata {
    name      = "backup"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    schedule = "0 3 * * *"
    timezone = "Etc/UTC"
    job_template {
      metadata {

      }
      spec {
        template {
          metadata {

          }
          spec {
            container {
              name  = "main"
              image = "main"
            }

          }

        }

      }

    }

  }

}

resource "kubernetes_service" "web" {
  metadata {
    name      = "web"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    selector = kubernetes_stateful_set_v1.db.spec.0.template.0.metadata.0.labels
    port {
      name         = "http"
      port         = 80
      target_port  = "http"
      app_protocol = "http"
    }
    port {
      name     = "dns"
      port     = 53
      protocol = "UDP"
    }

  }

}

resource "kubernetes_service_v1" "public" {
  metadata {
    name      = "public"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    type                        = "LoadBalancer"
    session_affinity            = "ClientIP"
    load_balancer_source_ranges = ["10.0.0.0/8"]
    session_affinity_config {
      client_ip {
        timeout_seconds = 60
      }

    }
    port {
      port        = 443
      target_port = 8443
    }

  }

}

resource "kubernetes_service_v1" "db" {
  metadata {
    name      = "db"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    cluster_ip                  = "None"
    publish_not_ready_addresses = true
    port {
      port = 5432
    }

  }

}

resource "kubernetes_ingress_v1" "web" {
  metadata {
    name      = "web"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    ingress_class_name = "nginx"
    default_backend {
      resource {
        api_group = "example.com"
        kind      = "Bucket"
        name      = "site"
      }

    }
    tls {
      hosts       = ["example.com"]
      secret_name = "tls"
    }
    rule {
      host = "example.com"
      http {
        path {
          path = "/"
          backend {
            service {
              name = kubernetes_service.web.metadata.0.name
              port {
                number = kubernetes_service.web.spec.0.port.0.port
              }

            }

          }

        }

      }

    }

  }

}

resource "kubernetes_network_policy" "web" {
  metadata {
    name      = "web"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    policy_types = ["Ingress", "Egress"]
    pod_selector {

    }
    ingress {
      ports {
        port = "http"
      }
      from {
        namespace_selector {
          match_labels = { app = "a" }
          match_expressions {
            key      = "tier"
            operator = "In"
            values   = ["b", "a"]
          }
        }
        pod_selector {
          match_labels = { app = "a" }
          match_expressions {
            key      = "tier"
            operator = "In"
            values   = ["b", "a"]
          }
        }

      }

    }
    egress {
      ports {
        port     = 8000
        end_port = 9000
        protocol = "UDP"
      }
      to {
        ip_block {
          cidr   = "10.0.0.0/8"
          except = ["10.1.0.0/16"]
        }

      }

    }
    egress {

    }

  }

}

resource "kubernetes_limit_range_v1" "app" {
  metadata {
    name = "app"

  }
  spec {
    limit {
      type = "PersistentVolumeClaim"
      max  = { storage = "1Ti" }
    }

  }

}

resource "kubernetes_pod_disruption_budget_v1" "web" {
  metadata {
    name      = "web"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    min_available = 1
    selector {
      match_labels = { app = "a" }
      match_expressions {
        key      = "tier"
        operator = "In"
        values   = ["b", "a"]
      }
    }

  }

}

resource "kubernetes_manifest" "any" {
  manifest = {
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "any", namespace = "default" }
    data       = { port = 8080, on = true }
  }
  wait {
    fields = { "metadata.name" = "^an" }
  }

}

resource "kubernetes_persistent_volume_claim_v1" "scratch" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = "scratch"
    namespace = kubernetes_namespace.app.metadata.0.name
  }
  spec {
    access_modes       = ["ReadWriteOnce"]
    storage_class_name = "fast"
    resources {
      requests = { storage = "1Gi" }
    }

  }

}

resource "kubernetes_pod_v1" "dev" {
  count = data.coder_workspace.me.start_count
  metadata {
    name      = "dev"
    namespace = kubernetes_namespace.app.metadata.0.name
    labels    = { role = "dev" }
  }
  spec {
    service_account_name = kubernetes_service_account_v1.app.metadata.0.name
    container {
      name    = "shell"
      image   = "shell"
      command = ["sh", "-c", coder_agent.main.init_script]
      env {
        name  = "CODER_AGENT_TOKEN"
        value = coder_agent.main.token
      }
      env_from {
        secret_ref {
          name = "from-operator"
        }

      }
      resources {
        limits = { memory = "2Gi" }
      }

    }

  }

}

data "kubernetes_secret_v1" "operator" {
  metadata {
    name      = "operator"
    namespace = "shared"
  }

}

data "kubernetes_config_map" "operator" {
  metadata {
    name      = "operator"
    namespace = "shared"
  }

}

data "kubernetes_namespace" "default" {
  metadata {
    name = "default"

  }

}

resource "coder_metadata" "web" {
  resource_id = kubernetes_service.web.id
  item {
    key   = "id"
    value = kubernetes_service.web.id
  }
  item {
    key   = "namespace"
    value = data.kubernetes_namespace.default.metadata.0.name
  }

}

resource "coder_metadata" "public" {
  count       = data.coder_workspace.me.start_count
  resource_id = kubernetes_service_v1.public.id
  item {
    key   = "address"
    value = kubernetes_service_v1.public.status.0.load_balancer.0.ingress.0.hostname
  }

}
