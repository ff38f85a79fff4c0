# What a Terraform template needs to make the same workspace. It waits for nothing.
terraform {
  required_providers {
    coder      = { source = "coder/coder" }
    kubernetes = { source = "hashicorp/kubernetes" }
  }
}

data "coder_workspace" "me" {}

resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}

resource "kubernetes_namespace_v1" "main" {
  metadata { name = "coder-${data.coder_workspace.me.id}" }
}

locals {
  meta     = { name = "workspace", namespace = "coder-${data.coder_workspace.me.id}" }
  endpoint = { host = "workspace.${local.meta.namespace}", port = 443 }
  ref      = { apiGroup = "infrastructure.cluster.x-k8s.io", kind = "VCluster", name = "workspace" }
  agent = {
    apiVersion = "apps/v1", kind = "Deployment", metadata = { name = "dev", namespace = "default" }
    spec = {
      replicas = data.coder_workspace.me.start_count
      selector = { matchLabels = { app = "dev" } }
      template = {
        metadata = { labels = { app = "dev" } }
        spec = { containers = [{
          name    = "dev", image = "codercom/enterprise-base:ubuntu"
          command = ["sh", "-c", coder_agent.main.init_script]
          env     = [{ name = "CODER_AGENT_TOKEN", value = coder_agent.main.token }]
        }] }
      }
    }
  }
}

resource "kubernetes_manifest" "kubeconfig" {
  depends_on = [kubernetes_namespace_v1.main]
  manifest = {
    apiVersion = "v1", kind = "Secret"
    metadata   = merge(local.meta, { name = "workspace-kubeconfig", labels = { "cluster.x-k8s.io/cluster-name" = "workspace" } })
  }
}

resource "kubernetes_manifest" "payload" {
  depends_on = [kubernetes_namespace_v1.main]
  manifest = {
    apiVersion = "v1", kind = "Secret", metadata = local.meta, type = "addons.cluster.x-k8s.io/resource-set"
    data       = { "agent.yaml" = base64encode(yamlencode(local.agent)) }
  }
}

resource "kubernetes_manifest" "set" {
  depends_on = [kubernetes_namespace_v1.main]
  manifest = {
    apiVersion = "addons.cluster.x-k8s.io/v1beta2", kind = "ClusterResourceSet", metadata = local.meta
    spec       = { strategy = "Reconcile", clusterSelector = { matchLabels = { app = "dev" } }, resources = [{ kind = "Secret", name = "workspace" }] }
  }
}

resource "kubernetes_manifest" "vcluster" {
  depends_on = [kubernetes_namespace_v1.main]
  manifest = {
    apiVersion = "infrastructure.cluster.x-k8s.io/v1alpha1", kind = "VCluster", metadata = local.meta
    spec = {
      controlPlaneEndpoint = local.endpoint
      helmRelease = {
        chart  = { repo = "https://charts.loft.sh", name = "vcluster", version = "0.31.3" }
        values = yamlencode({ controlPlane = { statefulSet = { highAvailability = { replicas = data.coder_workspace.me.start_count } } } })
      }
    }
  }
}

resource "kubernetes_manifest" "cluster" {
  depends_on = [kubernetes_namespace_v1.main]
  manifest = {
    apiVersion = "cluster.x-k8s.io/v1beta2", kind = "Cluster", metadata = merge(local.meta, { labels = { app = "dev" } })
    spec       = { controlPlaneEndpoint = local.endpoint, controlPlaneRef = local.ref, infrastructureRef = local.ref }
  }
}
