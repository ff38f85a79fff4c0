package converge

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// deliveryGrace is how long a new cluster waits for Cluster API, which tries a
// failed connection again only after 30 s.
const deliveryGrace = 40 * time.Second

// deliverAgents leaves a new cluster's agents to the ClusterResourceSet. Later
// it also applies the same objects itself: Cluster API takes up to 30 s to
// notice a wake, and never restores what the owner deleted.
func (s *starter) deliverAgents(ctx context.Context) error {
	objects := s.render.Agents()
	first, err := s.firstDelivery(ctx)
	if err != nil {
		return err
	}
	delivered := false
	if first && len(objects) > 0 {
		if delivered, err = s.awaitDelivery(ctx, workspace.PayloadHash(objects)); err != nil {
			return err
		}
	}
	if !delivered || s.scaledDown {
		if err := s.replace(ctx, s.inner.Client, objects...); err != nil {
			return err
		}
	}
	bindings := adminRoles
	if s.build.Kind.Confined() {
		bindings = roleBindings
	}
	return s.pruneAgents(ctx, s.inner, keysOf(objects), deployments, secrets, accounts, bindings)
}

// firstDelivery also holds after a create that failed early. Cluster API's first
// attempt waits for its caches with the payload that it read before, and would
// put that over what this build had applied.
func (s *starter) firstDelivery(ctx context.Context) (bool, error) {
	if s.fresh || s.build.Kind.Confined() || s.record.Started().Completed {
		return s.fresh, nil
	}
	agents, err := find(ctx, s.inner.Client, deployments.key(s.build.InnerNamespace(), ""), workspace.LabelPod)
	if err != nil || len(agents) > 0 {
		return false, err
	}
	key := s.bindingKey()
	bindings, err := kube.List[addonsv1.ClusterResourceSetBinding](ctx, s.client, key, "")
	return !slices.ContainsFunc(bindings, func(binding *addonsv1.ClusterResourceSetBinding) bool {
		return binding.Name == key.Name && slices.ContainsFunc(attempts(binding, s.build.HostName(workspace.AgentSet)), applied)
	}), err
}

func (s *starter) bindingKey() kube.Key {
	return kind{addonsGroup + "/" + s.render.Site.ClusterAPIVersion, "ClusterResourceSetBinding"}.key(s.namespace, s.build.ClusterName())
}

// awaitDelivery trusts the binding alone: the set's own condition can be true with nothing applied.
func (s *starter) awaitDelivery(ctx context.Context, hash string) (delivered bool, err error) {
	version, cluster, set := s.render.Site.ClusterAPIVersion, s.build.ClusterName(), s.build.HostName(workspace.AgentSet)
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	bindings := kube.Watch[addonsv1.ClusterResourceSetBinding](watcher, s.client, s.bindingKey(), "")
	sets := kube.Watch[resourceSet](watcher, s.client, resourceSets(version).key(s.namespace, set), "")
	began := time.Now()
	err = s.await(ctx, watcher, "the ClusterResourceSet to deliver the agent", func() (outlook, error) {
		all := attempts(bindings.Get(cluster), set)
		current := slices.IndexFunc(all, func(attempt addonsv1.ResourceBinding) bool { return attempt.Hash == hash })
		switch {
		case current >= 0 && applied(all[current]):
			delivered = true
		case time.Since(began) >= deliveryGrace:
			s.report.Warnf("Cluster API has not delivered the agent, so the provisioner applies it. The operator should check that Cluster API can reach the address in %s.", s.loginKey())
		case current >= 0:
			return outlook{troubles: resourceSetTroubles(sets.Get(set))}, nil
		default:
			return outlook{}, nil
		}
		return outlook{done: true}, nil
	})
	return delivered, err
}

// attempts returns Cluster API's last attempt at each of a set's payloads.
func attempts(binding *addonsv1.ClusterResourceSetBinding, name string) []addonsv1.ResourceBinding {
	if binding == nil {
		return nil
	}
	for _, set := range binding.Spec.Bindings {
		if set.ClusterResourceSetName == name {
			return set.Resources
		}
	}
	return nil
}

func applied(attempt addonsv1.ResourceBinding) bool {
	return attempt.Applied != nil && *attempt.Applied
}

func resourceSetTroubles(set *resourceSet) []trouble {
	if set == nil {
		return nil
	}
	// v1beta2 keeps the API server's words in the deprecated conditions only.
	for _, c := range slices.Concat(set.Status.Deprecated.V1Beta1.Conditions, set.Status.Conditions) {
		if c.Type == "ResourcesApplied" && c.Status == string(metav1.ConditionFalse) {
			t := refusal(describe("ClusterResourceSet", set), "the cluster rejected its payload", c.Message)
			t.Remedy = "Correct the workspace_pod or its patch."
			return []trouble{t}
		}
	}
	return nil
}
