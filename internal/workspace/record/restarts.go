package record

import (
	"maps"
	"slices"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Restart names a block whose pod cannot go on running, and the arguments that changed.
type Restart struct {
	Address   string
	Arguments []string
}

// Restarts lists what the last start left running, and this spec would replace.
func (r Record) Restarts(spec *spec.Spec) []Restart {
	var restarts []Restart
	prints := spec.Fingerprints()
	for _, address := range slices.Sorted(maps.Keys(prints)) {
		now := prints[address]
		before, running := r.Running[address]
		if !running || before.Revision == now.Revision {
			continue
		}
		changed := slices.DeleteFunc(slices.Sorted(maps.Keys(now.Arguments)), func(name string) bool { return now.Arguments[name] == before.Arguments[name] })
		if len(changed) == 0 {
			// What remains is the agent's token and script, and the cluster's proxy and certificates.
			changed = []string{"agent_id"}
		}
		restarts = append(restarts, Restart{address, changed})
	}
	return restarts
}
