package act

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/clusterapi"
	"github.com/coder-vcluster/provisionerd/internal/data/move"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// AbandonMove is [move.Abandon].
type AbandonMove struct{}

func (AbandonMove) Do(ctx context.Context, t cluster.Target) error {
	move.Abandon(ctx, t.Workspace)
	return nil
}

// StopDelivery is [clusterapi.StopAgents].
type StopDelivery struct{}

func (StopDelivery) Do(ctx context.Context, t cluster.Target) error {
	return clusterapi.StopAgents(ctx, t.Workspace)
}

// Rest is [cluster.Cluster.Rest].
type Rest struct {
	Kind      cluster.Kind
	OnStop    spec.OnStop
	Ending    *cluster.Ending
	Unreached error
}

func (a Rest) Do(ctx context.Context, t cluster.Target) error {
	return a.Kind.Open(t.Workspace).Rest(ctx, a.OnStop, a.Ending, a.Unreached)
}

// DestroyCluster destroys the cluster with its data, and records that it is gone. The namespace and the record's memory stay.
type DestroyCluster struct{ Kind cluster.Kind }

func (a DestroyCluster) Do(ctx context.Context, t cluster.Target) error {
	return t.Report.Step("delete", "cluster", func() error {
		if err := t.Store.Update(ctx, func(stored *record.Record) { stored.Deleting = true }); err != nil {
			return err
		}
		if err := a.Kind.Open(t.Workspace).Destroy(ctx); err != nil {
			return err
		}
		return t.Store.Update(ctx, (*record.Record).ForgetCluster)
	})
}

// TellOfRetainedVolumes is [cluster.Workspace.TellOfRetainedVolumes].
type TellOfRetainedVolumes struct{}

func (TellOfRetainedVolumes) Do(ctx context.Context, t cluster.Target) error {
	t.TellOfRetainedVolumes(ctx)
	return nil
}

// DeleteNamespace begins the deletion of the host namespace.
type DeleteNamespace struct{}

func (DeleteNamespace) Do(ctx context.Context, t cluster.Target) error {
	t.Report.Infof("Deleting namespace %s", t.Build.Namespace)
	if err := clusterapi.DeleteSets(ctx, t.Workspace); err != nil {
		return err
	}
	return t.Write.Delete(ctx, t.Client, t.Build.Owns, kube.Namespaces.Key("", t.Build.Namespace))
}

// AwaitNamespaceGone waits for the end of that deletion.
type AwaitNamespaceGone struct{}

func (AwaitNamespaceGone) Do(ctx context.Context, t cluster.Target) error {
	return t.Report.Step("delete", "namespace", func() error {
		return await.Gone(ctx, t.Report, t.Client, kube.Namespaces.Key("", t.Build.Namespace), await.NamespaceTroubles)
	})
}

// DeleteFromSharedNamespace deletes the workspace's objects from a shared namespace, and last the record that lists them.
type DeleteFromSharedNamespace struct{}

func (DeleteFromSharedNamespace) Do(ctx context.Context, t cluster.Target) error {
	t.Report.Infof("Deleting the workspace's objects from namespace %s", t.Build.Namespace)
	keys, err := clusterapi.SetKeys(ctx, t.Workspace)
	if err != nil {
		return err
	}
	for _, ref := range slices.Backward(t.Store.Record.Inventory) {
		if ref.Target == spec.TargetHost {
			keys = append(keys, apply.KeyOfRef(ref))
		}
	}
	// The inventory has neither the payloads, nor a claim that was kept when it left the template.
	for _, kind := range []kube.Kind{kube.Secrets, kube.Claims} {
		unlisted, err := kube.ListKeys(ctx, t.Client, kind.Key(t.Build.Namespace, ""), spec.LabelWorkspaceID+"="+t.Build.WorkspaceID+",!"+spec.LabelRecord)
		if err != nil {
			return err
		}
		keys = append(keys, unlisted...)
	}
	for _, key := range append(keys, t.Build.RecordKey()) {
		if err := t.DeleteAndAwait(ctx, key, t.Build.Owns); err != nil && !errors.Is(err, kube.ErrNotServed) {
			return err
		}
	}
	return nil
}

// TellWhatRemains ends a delete. It says that nothing remains only if it has looked, and found nothing.
type TellWhatRemains struct{}

func (TellWhatRemains) Do(ctx context.Context, t cluster.Target) error {
	noVolumes := t.TellOfReleasedVolumes(ctx, t.Client, func(claim *corev1.ObjectReference) bool { return wasOwnClaim(t, claim) })
	noOldClaims := move.TellOfFreeableClaims(ctx, t.Workspace)
	switch {
	case t.Build.Shared() && t.Store.Record.Recovered:
		t.Report.Warnf("The workspace's record was lost, so its host manifests' objects other than Secrets and claims remain in namespace %s. They have the label %s=%s.",
			t.Build.Namespace, spec.LabelWorkspaceID, t.Build.WorkspaceID)
	// A note names an object that the provisioner was not allowed to delete.
	case noVolumes && noOldClaims && len(t.Report.Notes()) == 0:
		t.Report.Infof("Nothing remains of the workspace in the management cluster at %s", t.Config.Host)
	default:
		t.Report.Infof("Apart from what is named above, the workspace is gone from the management cluster at %s", t.Config.Host)
	}
	return nil
}

// wasOwnClaim says whether a claim of the management cluster was the workspace's.
func wasOwnClaim(t cluster.Target, claim *corev1.ObjectReference) bool {
	// An existing cluster may be the management cluster itself.
	if t.Build.Kind.Is().Confined && claim.Namespace == t.Build.InnerNamespace() {
		return true
	}
	return claim.Namespace == t.Build.Namespace && (!t.Build.Shared() ||
		t.Store.Record.Lists(spec.Ref{Target: spec.TargetHost, APIVersion: "v1", Kind: kube.Claims.Name(), Namespace: claim.Namespace, Name: claim.Name}))
}
