package workspace

import (
	"maps"
	"slices"
)

// Fingerprint tells whether something that runs would be restarted, and for which arguments.
type Fingerprint struct {
	Revision string `json:"revision"`
	// Arguments holds a digest of each argument that goes into the revision.
	Arguments map[string]string `json:"arguments"`
}

// Restart names a block whose pod cannot go on running, and the arguments that changed.
type Restart struct {
	Address   string
	Arguments []string
}

// Fingerprints returns those of the control plane and the pods, by address.
func (s *Spec) Fingerprints() map[string]Fingerprint {
	cluster := s.Cluster
	domain := ""
	if cluster.Expose != nil {
		domain = cluster.Expose.Domain
	}
	arguments := map[string]string{
		"vcluster": digest(cluster.VCluster), "registry_mirror": digest(cluster.RegistryMirror), "expose": digest(domain),
		"isolation": digest(cluster.Isolation.PodSecurity), "image_pull_secret": digest(len(cluster.PullSecrets) > 0),
	}
	prints := map[string]Fingerprint{cluster.Address: {digest(arguments), arguments}}
	for _, pod := range s.Pods {
		prints[pod.Address] = Fingerprint{pod.Template.Annotations[AnnotationRevision], pod.Arguments}
	}
	return prints
}

// Restarts lists what the last start left running, and this spec would replace.
func (r Record) Restarts(spec *Spec) []Restart {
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

func (b body) digests(names ...string) map[string]string {
	digests := map[string]string{}
	for _, name := range names {
		digests[name] = digest(b.get(name).GoString())
	}
	return digests
}
