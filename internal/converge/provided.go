package converge

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// reclaimPatience bounds the wait for a doomed cluster to give its volumes back.
const reclaimPatience = 2 * time.Minute

// provided is a cluster of any Cluster API provider, known by its Cluster and kubeconfig alone.
type provided struct{ lasting }

// capiCluster is what the provisioner reads of a Cluster, in either API version.
type capiCluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		ObservedGeneration int64       `json:"observedGeneration"`
		Conditions         []condition `json:"conditions"`
	} `json:"status"`
}

// look ignores the phase, which some providers leave at Provisioning for ever.
func (c *capiCluster) look() outlook {
	if c == nil {
		return outlook{}
	}
	object := describe("Cluster", c)
	if c.Status.ObservedGeneration < c.Generation && len(c.Status.Conditions) == 0 {
		return outlook{troubles: []trouble{newTrouble(report.Blocked, object, "Cluster API has not taken it up",
			"The operator should check that Cluster API's controller runs; `provisionerd doctor` does.", forever)}}
	}
	var now outlook
	for _, condition := range c.Status.Conditions {
		// v1beta1 has Ready in place of Available.
		summary, holds := condition.Type == "Available" || condition.Type == "Ready", condition.Status == string(metav1.ConditionTrue)
		switch reason := condition.Reason + ": " + condition.Message; {
		case summary && holds:
			now.done = c.Status.ObservedGeneration >= c.Generation
		case summary:
			now.troubles = append(now.troubles, newTrouble(report.Blocked, object, reason, "Check the provider's objects; `clusterctl describe cluster` shows them.", forever))
		case condition.Type == "TopologyReconciled" && !holds && containsAny(condition.Reason, "ReconcileFailed"):
			now.troubles = slices.Insert(now.troubles, 0, newTrouble(report.Rejected, object, reason, "Correct the cluster_api block's spec, or its ClusterClass.", awhile))
		}
	}
	now.done = now.done && len(now.troubles) == 0
	return now
}

func (provided) survey(ctx context.Context, s *starter) error {
	if err := s.surveyClusterAPI(ctx); err != nil {
		return err
	}
	_, err := s.client.Discover(ctx, s.clusterKey(s.spec.Cluster.ClusterAPI.Version).GroupVersionKind)
	return err
}

func (p provided) bringUp(s *starter) []step {
	key := p.clusterKey(s.spec.Cluster.ClusterAPI.Version)
	return []step{
		{"apply", "cluster", func(ctx context.Context) error { return p.applyCluster(ctx, s, key) }},
		{"wait", "control plane", func(ctx context.Context) error { return p.awaitCluster(ctx, s, key) }},
	}
}

func (p provided) applyCluster(ctx context.Context, s *starter, key kube.Key) error {
	live, err := p.client.Get(ctx, key)
	if err != nil {
		return err
	}
	if s.fresh = live == nil || live.GetDeletionTimestamp() != nil; s.fresh {
		if live != nil {
			if err := p.removeClusterObject(ctx); err != nil {
				return err
			}
		}
		p.report.Infof("Creating %s", key)
		if err := p.remember(ctx, s.beginCluster); err != nil {
			return err
		}
	}
	return p.applyToHost(ctx, s.render.ClusterObjects()...)
}

func (p provided) awaitCluster(ctx context.Context, s *starter, key kube.Key) error {
	clusters := kube.Watch[capiCluster](s.watcher, p.client, key, "")
	logins := kube.Watch[corev1.Secret](s.watcher, p.client, p.loginKey(), "")
	defer clusters.Stop()
	defer logins.Stop()
	var inner *innerCluster
	var tried time.Time
	var refused []trouble
	err := p.await(ctx, s.watcher, key.String()+" to be available", func() (outlook, error) {
		if now := clusters.Get(key.Name).look(); !now.done {
			return now, nil
		}
		if time.Since(tried) < tick {
			return outlook{troubles: refused}, nil
		}
		tried = time.Now()
		var err error
		if inner, err = p.connectWith(ctx, logins.Get(p.loginKey().Name), workspace.Login{}); errors.Is(err, errUnusableLogin) {
			return outlook{}, err
		} else if err != nil {
			refused = []trouble{newTrouble(report.Unreachable, "API server of "+key.String(), err.Error(),
				"The operator should check that the provisioner can reach the address in the cluster's kubeconfig.", forever)}
			return outlook{troubles: refused}, nil
		}
		return outlook{done: true}, nil
	})
	if err != nil {
		inner.close()
		return err
	}
	return p.arrive(ctx, s, inner)
}

func (p provided) reach(ctx context.Context) (*innerCluster, error) {
	login, err := kube.Get[corev1.Secret](ctx, p.client, p.loginKey())
	if err != nil {
		return nil, err
	}
	if login == nil || !p.record.Ran() {
		return nil, errNotRunning
	}
	return p.connectWith(ctx, login, workspace.Login{})
}

func (p provided) destroy(ctx context.Context) error {
	// Cluster API deletes machines, and knows nothing of the disks that claims have provisioned.
	// The payload would otherwise bring the agents back.
	if err := p.stopPayload(ctx); err != nil {
		return err
	}
	reclaiming, cancel := context.WithTimeout(ctx, reclaimPatience)
	defer cancel()
	if err := p.removeInnerNamespace(reclaiming); err != nil && ctx.Err() == nil {
		if report.CauseOf(err) == report.Superseded {
			return err
		}
		p.report.Warnf("The cluster did not delete the workspace's volumes, so their disks may outlast it. %v", explain(err))
	}
	return p.removeClusterObject(ctx)
}

func (p provided) inspect(ctx context.Context) (State, []trouble, error) {
	version, err := p.clusterAPIVersion(ctx)
	if err != nil {
		return Unknown, nil, err
	}
	switch object, err := kube.Get[capiCluster](ctx, p.client, p.clusterKey(version)); {
	case err != nil || object == nil:
		return Absent, nil, err
	case object.DeletionTimestamp != nil:
		return Deleting, finalizerTroubles("Cluster", object, ""), nil
	case object.look().done:
		return Running, nil, nil
	default:
		return Starting, object.look().troubles, nil
	}
}
