# Every field that the provider has for a pod, and what it sends for those that are left out.

resource "kubernetes_secret" "login" {
  metadata {
    name = "login"

  }
  data = { a = "b" }
}

resource "kubernetes_config_map" "settings" {
  metadata {
    name = "settings"

  }
  data = { a = "b" }
}

resource "kubernetes_persistent_volume_claim" "data" {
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

resource "kubernetes_deployment_v1" "full" {
  wait_for_rollout = false
  metadata {
    name        = "full"
    labels      = { a = "b" }
    annotations = { c = "d" }
  }
  spec {
    replicas                  = 0
    min_ready_seconds         = 3
    paused                    = true
    progress_deadline_seconds = 60
    revision_history_limit    = 1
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
        max_surge       = 1
        max_unavailable = "50%"
      }

    }
    template {
      metadata {
        labels      = { app = "a", tier = "a" }
        annotations = { c = "d" }
      }
      spec {
        automount_service_account_token  = false
        dns_policy                       = "None"
        enable_service_links             = false
        host_ipc                         = true
        host_pid                         = false
        host_network                     = false
        hostname                         = "full"
        subdomain                        = "pods"
        node_name                        = "node-1"
        node_selector                    = { disk = "ssd" }
        priority_class_name              = "system-node-critical"
        restart_policy                   = "Always"
        runtime_class_name               = "sysbox"
        scheduler_name                   = "other"
        service_account_name             = "default"
        share_process_namespace          = true
        termination_grace_period_seconds = 0
        affinity {
          node_affinity {
            required_during_scheduling_ignored_during_execution {
              node_selector_term {
                match_expressions {
                  key      = "disk"
                  operator = "In"
                  values   = ["ssd"]
                }
                match_fields {
                  key      = "metadata.name"
                  operator = "NotIn"
                  values   = ["node-9"]
                }

              }

            }
            preferred_during_scheduling_ignored_during_execution {
              weight = 1
              preference {
                match_expressions {
                  key      = "disk"
                  operator = "In"
                  values   = ["ssd"]
                }
                match_fields {
                  key      = "metadata.name"
                  operator = "NotIn"
                  values   = ["node-9"]
                }

              }

            }

          }
          pod_affinity {
            required_during_scheduling_ignored_during_execution {
              topology_key = "zone"
              namespaces   = ["b", "a"]
              label_selector {
                match_labels = { app = "a" }
                match_expressions {
                  key      = "tier"
                  operator = "In"
                  values   = ["b", "a"]
                }
              }
              namespace_selector {
                match_labels = { app = "a" }
                match_expressions {
                  key      = "tier"
                  operator = "In"
                  values   = ["b", "a"]
                }
              }

            }
            preferred_during_scheduling_ignored_during_execution {
              weight = 3
              pod_affinity_term {
                topology_key = "zone"
                namespaces   = ["b", "a"]
                label_selector {
                  match_labels = { app = "a" }
                  match_expressions {
                    key      = "tier"
                    operator = "In"
                    values   = ["b", "a"]
                  }
                }
                namespace_selector {
                  match_labels = { app = "a" }
                  match_expressions {
                    key      = "tier"
                    operator = "In"
                    values   = ["b", "a"]
                  }
                }

              }

            }

          }
          pod_anti_affinity {
            required_during_scheduling_ignored_during_execution {
              topology_key = "zone"
              namespaces   = ["b", "a"]
              label_selector {
                match_labels = { app = "a" }
                match_expressions {
                  key      = "tier"
                  operator = "In"
                  values   = ["b", "a"]
                }
              }
              namespace_selector {
                match_labels = { app = "a" }
                match_expressions {
                  key      = "tier"
                  operator = "In"
                  values   = ["b", "a"]
                }
              }

            }
            preferred_during_scheduling_ignored_during_execution {
              weight = 3
              pod_affinity_term {
                topology_key = "zone"
                namespaces   = ["b", "a"]
                label_selector {
                  match_labels = { app = "a" }
                  match_expressions {
                    key      = "tier"
                    operator = "In"
                    values   = ["b", "a"]
                  }
                }
                namespace_selector {
                  match_labels = { app = "a" }
                  match_expressions {
                    key      = "tier"
                    operator = "In"
                    values   = ["b", "a"]
                  }
                }

              }

            }

          }

        }
        dns_config {
          nameservers = ["10.0.0.10"]
          searches    = ["example.com"]
          option {
            name  = "ndots"
            value = 2
          }
          option {
            name = "edns0"
          }

        }
        host_aliases {
          ip        = "10.0.0.1"
          hostnames = ["a", "b"]
        }
        image_pull_secrets {
          name = "login"
        }
        os {
          name = "linux"
        }
        readiness_gate {
          condition_type = "example.com/up"
        }
        security_context {
          fs_group               = 100
          fs_group_change_policy = "OnRootMismatch"
          run_as_user            = "1000"
          run_as_group           = 0
          run_as_non_root        = true
          supplemental_groups    = [7, 3]
          se_linux_options {
            level = "s0"
            role  = "r"
            type  = "t"
            user  = "u"
          }
          seccomp_profile {
            type              = "Localhost"
            localhost_profile = "profile.json"
          }
          sysctl {
            name  = "net.ipv4.tcp_syncookies"
            value = 1
          }

        }
        toleration {
          key                = "a"
          value              = "b"
          effect             = "NoExecute"
          toleration_seconds = 30
        }
        toleration {
          operator = "Exists"
        }
        topology_spread_constraint {
          topology_key         = "zone"
          max_skew             = 2
          min_domains          = 2
          when_unsatisfiable   = "DoNotSchedule"
          node_affinity_policy = "Ignore"
          node_taints_policy   = "Honor"
          match_label_keys     = ["x"]
          label_selector {
            match_labels = { app = "a" }
            match_expressions {
              key      = "tier"
              operator = "In"
              values   = ["b", "a"]
            }
          }

        }
        topology_spread_constraint {
          topology_key = "rack"
        }
        init_container {
          name           = "sidecar"
          image          = "sidecar"
          restart_policy = "Always"
        }
        container {
          name                       = "full"
          image                      = "example.com/full:1"
          image_pull_policy          = "Never"
          command                    = ["run"]
          args                       = ["", "$(A)"]
          working_dir                = "/work"
          stdin                      = true
          stdin_once                 = true
          tty                        = true
          termination_message_path   = "/tmp/end"
          termination_message_policy = "FallbackToLogsOnError"
          env {
            name  = "A"
            value = "a"
          }
          env {
            name  = "EMPTY"
            value = ""
          }
          env {
            name = "B"
            value_from {
              config_map_key_ref {
                name     = "settings"
                key      = "a"
                optional = true
              }

            }

          }
          env {
            name = "C"
            value_from {
              secret_key_ref {
                name     = "login"
                key      = "a"
                optional = true
              }

            }

          }
          env {
            name = "D"
            value_from {
              field_ref {
                api_version = "v1"
                field_path  = "metadata.name"
              }

            }

          }
          env {
            name = "E"
            value_from {
              resource_field_ref {
                container_name = "full"
                resource       = "limits.memory"
                divisor        = "1Mi"
              }

            }

          }
          env_from {
            prefix = "P_"
            config_map_ref {
              name     = "settings"
              optional = true
            }

          }
          env_from {
            secret_ref {
              name     = "login"
              optional = true
            }

          }
          lifecycle {
            post_start {
              exec {
                command = ["true"]
              }

            }
            pre_stop {
              http_get {
                host   = "localhost"
                path   = "/up"
                port   = "http"
                scheme = "HTTPS"
                http_header {
                  name  = "A"
                  value = "b"
                }

              }

            }

          }
          liveness_probe {
            failure_threshold     = 5
            initial_delay_seconds = 2
            period_seconds        = 7
            success_threshold     = 1
            timeout_seconds       = 3
            http_get {
              host   = "localhost"
              path   = "/up"
              port   = "http"
              scheme = "HTTPS"
              http_header {
                name  = "A"
                value = "b"
              }

            }

          }
          readiness_probe {
            grpc {
              port    = 9000
              service = "health"
            }

          }
          startup_probe {
            tcp_socket {
              port = 8080
            }

          }
          port {
            name           = "http"
            container_port = 8080
            host_ip        = "127.0.0.1"
            host_port      = 18080
            protocol       = "UDP"
          }
          resources {
            requests = { cpu = 0.5, memory = "1024Mi" }
            limits   = { cpu = "2", memory = "2Gi" }
          }
          security_context {
            allow_privilege_escalation = true
            privileged                 = true
            read_only_root_filesystem  = true
            run_as_user                = 0
            run_as_group               = "5"
            run_as_non_root            = true
            capabilities {
              add  = ["NET_ADMIN"]
              drop = ["ALL"]
            }
            se_linux_options {
              level = "s0"
              role  = "r"
              type  = "t"
              user  = "u"
            }
            seccomp_profile {
              type              = "Localhost"
              localhost_profile = "profile.json"
            }

          }
          volume_mount {
            name              = "v9"
            mount_path        = "/a"
            sub_path          = "a"
            read_only         = true
            mount_propagation = "HostToContainer"
          }
          volume_mount {
            name          = "v10"
            mount_path    = "/b"
            sub_path_expr = "$(A)"
          }
          volume_device {
            name        = "v11"
            device_path = "/dev/xvda"
          }

        }
        container {
          name  = "sparse"
          image = "sparse"
          port {
            container_port = 80
          }
          security_context {
            run_as_user = ""
          }
          resources {

          }
          env {
            name = "B"
            value_from {
              config_map_key_ref {
                name = "settings"
                key  = "a"
              }

            }

          }
          env {
            name = "C"
            value_from {
              secret_key_ref {
                name = "login"
                key  = "a"
              }

            }

          }
          env {
            name = "E"
            value_from {
              resource_field_ref {
                resource = "limits.cpu"
              }

            }

          }
          env_from {
            config_map_ref {
              name = "settings"
            }

          }
          env_from {
            secret_ref {
              name = "login"
            }

          }
          liveness_probe {
            exec {
              command = ["true"]
            }

          }
          readiness_probe {
            http_get {
              port = 80
            }

          }
          lifecycle {
            pre_stop {
              tcp_socket {
                port = 80
              }

            }

          }

        }
        volume {
          name = "v0"
          aws_elastic_block_store {
            volume_id = "v"
            fs_type   = "ext4"
            partition = 1
            read_only = true
          }

        }
        volume {
          name = "v1"
          azure_disk {
            caching_mode  = "None"
            data_disk_uri = "https://a.blob.core.windows.net/b/c.vhd"
            disk_name     = "c"
            fs_type       = "ext4"
            kind          = "Shared"
            read_only     = true
          }

        }
        volume {
          name = "v2"
          azure_file {
            secret_name = "s"
            share_name  = "s"
            read_only   = true
          }

        }
        volume {
          name = "v3"
          cinder {
            volume_id = "v"
            fs_type   = "ext4"
            read_only = true
          }

        }
        volume {
          name = "v4"
          config_map {
            name         = "settings"
            default_mode = "0600"
            optional     = true
            items {
              key  = "a"
              path = "a"
              mode = "0400"
            }

          }

        }
        volume {
          name = "v5"
          config_map {
            name = "settings"
          }

        }
        volume {
          name = "v6"
          csi {
            driver            = "csi.example.com"
            fs_type           = "ext4"
            read_only         = true
            volume_attributes = { a = "b" }
            node_publish_secret_ref {
              name = "login"
            }

          }

        }
        volume {
          name = "v7"
          csi {
            driver = "csi.example.com"
          }

        }
        volume {
          name = "v8"
          downward_api {
            default_mode = "0444"
            items {
              path = "name"
              mode = "0440"
              field_ref {
                api_version = "v1"
                field_path  = "metadata.name"
              }

            }

          }

        }
        volume {
          name = "v9"
          empty_dir {
            medium     = "Memory"
            size_limit = "64Mi"
          }

        }
        volume {
          name = "v10"
          empty_dir {

          }

        }
        volume {
          name = "v11"
          ephemeral {
            volume_claim_template {
              metadata {
                labels      = { a = "b" }
                annotations = { c = "d" }
              }
              spec {
                access_modes       = ["ReadWriteOnce"]
                storage_class_name = "fast"
                volume_mode        = "Block"
                volume_name        = "pv"
                resources {
                  requests = { storage = "1Gi" }
                  limits   = { storage = "2Gi" }
                }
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

          }

        }
        volume {
          name = "v12"
          fc {
            lun          = 1
            target_ww_ns = ["w"]
            fs_type      = "ext4"
            read_only    = true
          }

        }
        volume {
          name = "v13"
          flex_volume {
            driver    = "a/b"
            fs_type   = "ext4"
            options   = { a = "b" }
            read_only = true
            secret_ref {
              name = "login"
            }

          }

        }
        volume {
          name = "v14"
          flocker {
            dataset_name = "d"
          }

        }
        volume {
          name = "v15"
          flocker {
            dataset_uuid = "u"
          }

        }
        volume {
          name = "v16"
          gce_persistent_disk {
            pd_name   = "p"
            fs_type   = "ext4"
            partition = 1
            read_only = true
          }

        }
        volume {
          name = "v17"
          git_repo {
            repository = "https://example.com/a.git"
            directory  = "a"
            revision   = "main"
          }

        }
        volume {
          name = "v18"
          glusterfs {
            endpoints_name = "e"
            path           = "p"
            read_only      = true
          }

        }
        volume {
          name = "v19"
          host_path {
            path = "/var/run"
            type = "Directory"
          }

        }
        volume {
          name = "v20"
          host_path {
            path = "/tmp"
          }

        }
        volume {
          name = "v21"
          iscsi {
            iqn             = "iqn.2001-04.com.example:storage"
            target_portal   = "10.0.0.1:3260"
            lun             = 1
            fs_type         = "ext4"
            iscsi_interface = "other"
            read_only       = true
          }

        }
        volume {
          name = "v22"
          nfs {
            server    = "nfs.example.com"
            path      = "/home"
            read_only = true
          }

        }
        volume {
          name = "v23"
          persistent_volume_claim {
            claim_name = "data"
            read_only  = true
          }

        }
        volume {
          name = "v24"
          photon_persistent_disk {
            pd_id   = "p"
            fs_type = "ext4"
          }

        }
        volume {
          name = "v25"
          projected {
            default_mode = "0640"
            sources {
              secret {
                name     = "login"
                optional = true
                items {
                  key  = "a"
                  path = "a"
                  mode = "0400"
                }

              }

            }
            sources {
              config_map {
                name     = "settings"
                optional = true
                items {
                  key  = "b"
                  path = "b"
                  mode = "0400"
                }

              }

            }
            sources {
              downward_api {
                items {
                  path = "name"
                  mode = "0440"
                  field_ref {
                    api_version = "v1"
                    field_path  = "metadata.name"
                  }

                }
                items {
                  path = "cpu"
                  resource_field_ref {
                    container_name = "full"
                    resource       = "limits.cpu"
                    divisor        = "1m"
                  }

                }

              }

            }
            sources {
              service_account_token {
                path               = "token"
                audience           = "vault"
                expiration_seconds = 600
              }

            }

          }

        }
        volume {
          name = "v26"
          projected {
            sources {
              secret {
                name = "login"
              }

            }
            sources {
              config_map {
                name = "settings"
              }

            }
            sources {
              service_account_token {
                path = "token"
              }

            }

          }

        }
        volume {
          name = "v27"
          quobyte {
            registry  = "r:7861"
            volume    = "v"
            user      = "u"
            group     = "g"
            read_only = true
          }

        }
        volume {
          name = "v28"
          rbd {
            ceph_monitors = ["m"]
            rbd_image     = "i"
            rbd_pool      = "p"
            rados_user    = "u"
            keyring       = "/k"
            fs_type       = "ext4"
            read_only     = true
            secret_ref {
              name = "login"
            }

          }

        }
        volume {
          name = "v29"
          secret {
            secret_name  = "login"
            default_mode = "0400"
            optional     = true
            items {
              key  = "a"
              path = "a"
              mode = "0400"
            }

          }

        }
        volume {
          name = "v30"
          secret {
            secret_name = "login"
          }

        }
        volume {
          name = "v31"
          vsphere_volume {
            volume_path = "p"
            fs_type     = "ext4"
          }

        }

      }

    }

  }

}

resource "kubernetes_pod" "bare" {
  count        = data.coder_workspace.me.start_count
  target_state = ["Running"]
  metadata {
    name = "bare"

  }
  spec {
    active_deadline_seconds = 600
    restart_policy          = "Never"
    host_network            = true
    security_context {
      seccomp_profile {

      }
      windows_options {
        gmsa_credential_spec      = "s"
        gmsa_credential_spec_name = "n"
        run_as_username           = "u"
      }

    }
    container {
      name  = "main"
      image = "main"
    }

  }
  timeouts {
    create = "1m"
  }

}

data "coder_workspace" "me" {}
