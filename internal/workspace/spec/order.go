package spec

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Order says when an object or a release exists, as Terraform would have it.
type Order struct {
	// After holds the addresses of the objects, releases and pods that it depends on, however indirectly.
	After []string
	// Transient says that it goes at a stop.
	Transient bool
}

// Wait says when an object is ready.
type Wait struct {
	// Ready waits for what the kind means by that: a rollout, a completed Job, a bound claim, an address or a token.
	Ready bool
	// Phases lists those of which a Pod must reach one.
	Phases     []corev1.PodPhase
	Conditions []Condition
	Fields     []Field
	// Create and Update bound the wait for a new object, and for a changed one.
	Create, Update time.Duration
}

// Condition is an entry that an object's status must have.
type Condition struct{ Type, Status string }

// Field is a value that an object must have.
type Field struct {
	// Name is the path as it was written, and Path its keys and indexes.
	Name    string
	Path    []string
	Pattern *regexp.Regexp
}

// FollowsAgents says that an object or a release depends on an agent's pod.
func (s *Spec) FollowsAgents(order *Order) bool {
	return order != nil && slices.ContainsFunc(s.Pods, func(pod Pod) bool { return slices.Contains(order.After, pod.Address) })
}

// HoldsAgents says that the agents may be delivered only once the cluster is up, and has what they depend on.
func (s *Spec) HoldsAgents() bool {
	return s.Cluster.VCluster.Spread || s.Move != nil || len(s.Shared) > 0 || slices.ContainsFunc(s.Pods, func(pod Pod) bool { return len(pod.After) > 0 || !pod.OwnAccount })
}

// TransientObjects returns the objects that go at a stop, in the order in which they are made.
func (s *Spec) TransientObjects() (refs []Ref) {
	for _, manifest := range s.Manifests {
		if manifest.Order != nil && manifest.Transient {
			for _, object := range manifest.Placed() {
				refs = append(refs, RefTo(manifest.Target, object))
			}
		}
	}
	return refs
}
