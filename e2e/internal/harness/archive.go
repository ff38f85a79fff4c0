package harness

// Route returns the flag by which snapshot and restore reach a cluster. The sandbox has no `coder ssh`, and so no tunnel.
func (e *Env) Route() string {
	if e.Sandbox != nil || e.Node != "" {
		return "--route=direct"
	}
	return "--route=tunnel"
}
