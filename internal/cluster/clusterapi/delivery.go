package clusterapi

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// resourceSet is a ClusterResourceSet's status, in either API version.
type resourceSet struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Conditions []Condition `json:"conditions"`
		Deprecated struct {
			V1Beta1 struct {
				Conditions []Condition `json:"conditions"`
			} `json:"v1beta1"`
		} `json:"deprecated"`
	} `json:"status"`
}

// deliveryGrace is how long a new cluster waits for Cluster API, which tries a
// failed connection again only after 30 s.
const deliveryGrace = 40 * time.Second

// Delivery is the ClusterResourceSet that brings a cluster its agents.
type Delivery struct {
	Workspace *cluster.Workspace
	// Version is that of Cluster API.
	Version string
	// New says that this build has made the cluster.
	New bool
	// Held is [spec.Spec.HoldsAgents].
	Held bool
	// Late says that the cluster was a spare, which Cluster API has only just learned of. Waiting for it would take longer than the rest of the start.
	Late bool
}

// Await waits for a cluster's first delivery. After that one it returns false at once, so that the provisioner
// applies the same objects: Cluster API takes up to 30 s to notice a wake, and never restores what the owner deleted.
func (d Delivery) Await(ctx context.Context, inner *cluster.Connection, agents []*kube.Object) (bool, error) {
	first, err := d.isFirst(ctx, inner)
	if w := d.Workspace; err == nil && d.Held {
		err = w.ApplyToHost(ctx, render.Renderer{Build: w.Build.Build}.Payload(w.Build.HostName(spec.AgentSet), agents...))
	}
	if err != nil || !first || d.Late || len(agents) == 0 {
		return false, err
	}
	return d.awaitBinding(ctx, render.PayloadHash(agents))
}

// isFirst says whether Cluster API has yet to make its first delivery: in a new cluster, or after a create
// that failed early. The build must then wait for it. Cluster API reads the payload some time before its
// first attempt, so an old payload could otherwise overwrite what this build applied.
func (d Delivery) isFirst(ctx context.Context, inner *cluster.Connection) (bool, error) {
	w := d.Workspace
	if d.New || w.Store.Record.LastStart.Completed {
		return d.New, nil
	}
	agents, err := w.InAgentNamespaces(spec.LabelPod, kube.Deployments).Keys(ctx, inner.Client)
	if err != nil || len(agents) > 0 {
		return false, err
	}
	key := d.bindingKey()
	bindings, err := kube.List[addonsv1.ClusterResourceSetBinding](ctx, w.Client, key, "")
	return !slices.ContainsFunc(bindings, func(binding *addonsv1.ClusterResourceSetBinding) bool {
		return binding.Name == key.Name && slices.ContainsFunc(attempts(binding, w.Build.HostName(spec.AgentSet)), applied)
	}), err
}

func (d Delivery) bindingKey() kube.Key {
	return kube.KindOf(AddonsGroup+"/"+d.Version, "ClusterResourceSetBinding").Key(d.Workspace.Build.Namespace, d.Workspace.Build.ClusterName())
}

// awaitBinding waits until the payload with this hash is applied. It reads that from
// the ClusterResourceSetBinding alone, since the set's own condition can be true with nothing applied.
func (d Delivery) awaitBinding(ctx context.Context, hash string) (delivered bool, err error) {
	w := d.Workspace
	key, set := d.bindingKey(), w.Build.HostName(spec.AgentSet)
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	bindings := kube.Watch[addonsv1.ClusterResourceSetBinding](watcher, w.Client, key, "")
	sets := kube.Watch[resourceSet](watcher, w.Client, resourceSets(d.Version).Key(w.Build.Namespace, set), "")
	began := time.Now()
	err = await.Until(ctx, w.Report, watcher, "the ClusterResourceSet to deliver the agent", func() (await.Progress, error) {
		all := attempts(bindings.Get(key.Name), set)
		current := slices.IndexFunc(all, func(attempt addonsv1.ResourceBinding) bool { return attempt.Hash == hash })
		switch {
		case current >= 0 && applied(all[current]):
			delivered = true
		case time.Since(began) >= deliveryGrace:
			w.Report.Warnf("Cluster API has not delivered the agent, so the provisioner applies it. The operator should check that Cluster API can reach the address in %s.", w.LoginKey())
		case current >= 0:
			return await.Progress{Troubles: resourceSetTroubles(sets.Get(set))}, nil
		default:
			return await.Progress{}, nil
		}
		return await.Progress{Done: true}, nil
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

// resourceSetTroubles says why Cluster API has not applied a set's payload. set may be nil.
func resourceSetTroubles(set *resourceSet) []await.Trouble {
	if set == nil {
		return nil
	}
	object := kube.Describe("ClusterResourceSet", set)
	// v1beta2 keeps the API server's words in the deprecated conditions only.
	for _, c := range slices.Concat(set.Status.Deprecated.V1Beta1.Conditions, set.Status.Conditions) {
		if c.Type != "ResourcesApplied" || c.Status != string(metav1.ConditionFalse) {
			continue
		}
		if c.Reason == "RemoteClusterClientFailed" {
			return []await.Trouble{await.NewTrouble(report.Unreachable, object, "Cluster API cannot reach the cluster: "+c.Message,
				"The operator should check that Cluster API can reach the address in the cluster's kubeconfig.", await.Forever)}
		}
		t := await.RefusalTrouble(object, "the cluster rejected its payload", c.Message)
		t.Remedy = "Correct the workspace_pod or its patch."
		return []await.Trouble{t}
	}
	return nil
}
