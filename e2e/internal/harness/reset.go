package harness

// Resettable is [Minimal] with a manifest, and the parameter that [Reset] sets.
func Resettable(t T) Source {
	t.Helper()
	return Minimal().Insert(t, "workspace_cluster.main", "reset_parameter = data.coder_parameter.reset.name").With("reset.tf", `
data "coder_parameter" "reset" {
  name      = "reset"
  type      = "bool"
  default   = false
  mutable   = true
  ephemeral = true
}

resource "workspace_manifest" "greeting" {
  namespace = "coder"
  content   = yamlencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "templates" } })
}`)
}

// Reset asks a start of [Resettable] for a reset.
func Reset() Option { return Parameter("reset", "true") }
