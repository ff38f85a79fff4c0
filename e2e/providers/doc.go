// Package providers holds the kubernetes_* and helm_release blocks against Terraform's real providers. Each side
// applies the same template to a real API server of its own, and both must leave equal objects and tell Coder the same.
package providers
