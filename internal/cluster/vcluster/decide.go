package vcluster

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decision is how a start brings a vcluster up. The installer adds its own actions.
type decision struct {
	cluster.Decision
	// before is the release that the install finds, or nil.
	before *release
	// running says that its control plane is scaled up then, and lostService that its Service is deleted.
	running, lostService bool
	// resets says that the cluster starts empty, beside the PVCs that are kept.
	resets bool
	// values are the Helm values to apply.
	values string
}

const controlPlaneName = "the control plane"

// decideStart deals with what earlier builds and accidents have left, and refuses a start that would lose data.
func decideStart(s *cluster.Start, seen observation) decision {
	d := decision{before: seen.release, values: HelmValues(s.Render)}
	d.Kept = seen.claims
	d.decideReset(s, seen)
	seen.record.Deleting = d.decideDeletion(s, seen)
	switch store := s.Spec.Cluster.VCluster.Values.StoreOwner(); {
	case d.before != nil && !seen.record.Ran() && d.before.values != d.values && claims.NeverBound(d.Kept):
		d.before, d.Kept = nil, nil
		d.Add(act.DestroyCluster{Kind: Kind{}})
	case !d.resets:
		if d.Refusal = claims.CheckStore(d.Kept, store, s.Render.Build.Namespace); d.Refusal != nil {
			return d
		}
		if seen.record.Ran() && claims.StoreLost(d.Kept, store) {
			d.Warnf("The control plane's volume was deleted %s, and the cluster's objects are lost. It starts empty.", seen.record.HowDeleted())
		}
	}
	d.decideControlPlane(s, seen)
	return d
}

// decideReset begins a reset that was asked for, and finishes or gives up one that an earlier start has begun.
func (d *decision) decideReset(s *cluster.Start, seen observation) {
	var lost claims.Inventory
	switch begun := seen.record.Reset; {
	case s.Spec.Cluster.Reset && seen.record.Ran():
		volumes := slices.Concat(s.Spec.Volumes, s.Render.KeptVolumes())
		lost = claims.LostToReset(seen.claims, s.Render.Build.Layout, volumes)
		d.Add(cluster.Tell("Resetting the cluster"), halt{}, beginReset{volumes})
	case begun == nil:
		return
	case isUntouched(*begun, seen.claims):
		d.Warnf("An earlier start was interrupted before its reset had deleted anything, so the cluster stays as it was.")
		d.Add(cluster.Amend(func(stored *record.Record) { stored.Reset = nil }))
		return
	default:
		d.Warnf("An earlier start was interrupted while it reset the cluster, so this one finishes the reset.")
		lost = seen.claims.Where(func(c claims.Claim) bool { return slices.Contains(begun.Claims, c.Object.UID) })
		d.Add(halt{})
	}
	d.resets, d.Kept = true, d.Kept.Where(func(c claims.Claim) bool { return !slices.Contains(lost, c) })
	d.Add(emptyCluster{})
}

// isUntouched says that a reset has claims to delete, and that all of them are still whole.
func isUntouched(reset record.Reset, held claims.Inventory) bool {
	whole := held.Where(func(c claims.Claim) bool { return slices.Contains(reset.Claims, c.Object.UID) && !c.Deleting() })
	return len(whole) > 0 && len(whole) == len(reset.Claims)
}

// decideDeletion says what becomes of a release whose deletion has begun. It returns [record.Record.Deleting].
func (d *decision) decideDeletion(s *cluster.Start, seen observation) (byBuild bool) {
	deleting := d.before != nil && d.before.state == cluster.Deleting
	switch {
	case deleting && seen.record.Installer == spec.InstallerBuiltIn, !deleting && d.before != nil && seen.record.Deleting:
		d.Warnf("An earlier build was interrupted while it deleted the cluster. This start deletes nothing, and brings back what is left.")
		d.Add(cluster.Amend(func(stored *record.Record) { stored.Deleting = true }))
		return true
	case !deleting:
	case seen.installer == spec.InstallerBuiltIn && d.before.abandoned && !claims.StoreLost(d.Kept, s.Spec.Cluster.VCluster.Values.StoreOwner()):
		// This is what uninstalling the provider too early leaves. The data is still there.
		d.Warnf("The cluster's VCluster was deleted, but the provider has not destroyed the cluster, so it is kept.")
	default:
		// Nothing can halt the provider. What it leaves, the start leaves too.
		d.Warnf("The cluster's VCluster or Cluster was deleted, so the vcluster provider deletes the control plane and the cluster's objects. This start deletes no claim.")
		d.before, d.Kept = nil, d.Kept.Where(func(c claims.Claim) bool { return c.Object.Name != providersClaim })
		d.Add(awaitUninstall{})
	}
	return seen.record.Deleting
}

// decideControlPlane chooses the Helm values, and records what the cluster is asked to run.
func (d *decision) decideControlPlane(s *cluster.Start, seen observation) {
	wanted := record.ControlPlaneFor(s.Spec.Cluster.VCluster)
	if d.New = d.before == nil; d.New {
		d.Change(report.Create, controlPlaneName, "")
		d.Add(cluster.Tell(fmt.Sprintf("Creating a vcluster with Kubernetes %s (chart %s %s)", wanted.KubernetesVersion, wanted.Chart.Name, wanted.Chart.Version)))
	} else {
		d.running, d.lostService = !d.resets && seen.controlPlane != nil && ptr.Deref(seen.controlPlane.Spec.Replicas, 1) > 0, !seen.hasService
		kept := valuesFor(s.Render, d.before)
		// A spare has not run for anybody yet, so nobody loses by its restart.
		if d.running && !d.lostService && seen.record.Ran() {
			d.values = kept
		}
		// The defaults that a control plane gets when it starts anyway are no reason of their own.
		if reason := restartReason(*d.before, release{chart: wanted.Chart, values: kept}); reason != "" {
			d.Change(report.Restart, controlPlaneName, reason)
		} else if d.running && d.lostService {
			d.Change(report.Restart, controlPlaneName, "its Service was deleted")
		}
		d.Add(cluster.Tell("Starting the vcluster with Kubernetes " + wanted.KubernetesVersion))
	}
	isNew, isEmpty := d.New, len(d.Kept.WithData()) == 0
	d.Add(cluster.Amend(func(stored *record.Record) {
		if isNew && isEmpty {
			s.BeginCluster(stored)
		}
		// A version that has run stays on record until its successor has, so that a failed upgrade can be taken back.
		if isNew || !stored.Ran() {
			stored.ControlPlane = &wanted
		}
		stored.Endpoint = expose.Endpoint(s.Render)
	}))
}
