package converge

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// recoverRecord rebuilds a deleted or damaged record from the cluster and from Coder's
// state, so that the guards hold without it. The build's first write stores it.
func (w *Workspace) recoverRecord(ctx context.Context) error {
	record := workspace.Record{DeleteTimeout: w.build.DeleteTimeout, Login: w.build.Login, ClusterID: w.build.ClusterID, Disposable: new(false), Recovered: true}
	found, err := w.cluster().recover(ctx, &record)
	if err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	// A first build that ended before its first write has left a namespace with no record, and lost nothing.
	if found || w.existed && w.build.Serial > 0 {
		w.record, w.existed = record, true
	}
	return nil
}

// tellOfRecovery says what could not be recovered. It does so until a start has completed.
func (w *Workspace) tellOfRecovery() {
	if w.record.Recovered {
		w.unapplied(w.recordKey().String(), "the workspace's record was lost, and has been rebuilt from the cluster. Generated values, such as a random_password, "+
			"and those under ignore_changes are new. Objects that left the template earlier are not pruned", "")
	}
}

func (v virtual) recover(ctx context.Context, record *workspace.Record) (bool, error) {
	object, err := kube.Get[vcluster](ctx, v.client, v.vclusterKey())
	if err != nil || object == nil || !v.owns(object) {
		return false, err
	}
	held, err := v.claims(ctx, nil)
	if err != nil {
		return false, err
	}
	release := object.Spec.HelmRelease
	values, _ := workspace.ParseValues(release.Values) // Without values there is no version either.
	running := workspace.ControlPlaneOf(release.Chart, values)
	_, kubernetesErr := version.ParseSemantic(running.KubernetesVersion)
	_, chartErr := version.ParseSemantic(running.Chart.Version)
	if kubernetesErr == nil && chartErr == nil {
		running.Ran = object.Status.Initialized || len(held.withData()) > 0
		record.ControlPlane = &running
	}
	delivered, err := v.deliveredVolumes(ctx)
	for _, volume := range delivered {
		if claim := held.withData().find(v.build.InnerNamespace(), volume.Name); claim != nil {
			volume.Size = *claim.Spec.Resources.Requests.Storage()
			record.SetVolume(volume)
		}
	}
	return true, err
}

func (p provided) recover(ctx context.Context, record *workspace.Record) (bool, error) {
	apiVersion, err := p.clusterAPIVersion(ctx)
	if err != nil {
		return false, err
	}
	if object, err := p.client.Get(ctx, p.clusterKey(apiVersion)); err != nil || object == nil || !p.owns(object) {
		return false, err
	}
	record.ControlPlane = &workspace.ControlPlane{Ran: true}
	record.Volumes, err = p.deliveredVolumes(ctx)
	return true, err
}

func (e existing) recover(_ context.Context, record *workspace.Record) (bool, error) {
	// The management cluster has nothing but the record. The next start records the volumes again.
	record.ControlPlane = &workspace.ControlPlane{Ran: true}
	return false, nil
}

// deliveredVolumes reads the volumes from the ClusterResourceSet's payloads. Unlike a
// claim, those tell a class that the template named from one that the cluster chose.
func (w *Workspace) deliveredVolumes(ctx context.Context) ([]workspace.Volume, error) {
	payloads, err := kube.List[corev1.Secret](ctx, w.client, secrets.key(w.namespace, ""), workspace.LabelWorkspaceID+"="+w.build.WorkspaceID)
	var volumes []workspace.Volume
	for _, payload := range payloads {
		if !strings.HasPrefix(payload.Name, w.build.HostName(workspace.StorageSet)+"-") {
			continue
		}
		objects, _ := workspace.ParseObjects(string(payload.Data[workspace.PayloadKey])) // One that does not parse has delivered nothing.
		for _, object := range objects {
			if claim, err := kube.As[corev1.PersistentVolumeClaim](object); err == nil && len(claim.Spec.AccessModes) > 0 {
				volumes = append(volumes, volumeOf(claim))
			}
		}
	}
	return volumes, err
}

func volumeOf(claim *corev1.PersistentVolumeClaim) workspace.Volume {
	return workspace.Volume{Name: claim.Name, Size: *claim.Spec.Resources.Requests.Storage(), StorageClass: classOf(claim), AccessMode: claim.Spec.AccessModes[0]}
}

// LacksLogin says that neither the record nor the state tells which existing cluster the workspace is in.
func (w *Workspace) LacksLogin() bool {
	return w.build.Kind == workspace.KindExisting && w.build.Login == nil && (w.record.Recovered && w.record.Login == nil || !w.existed && w.build.Serial > 0)
}

// AssumeLogin takes the template's word for it.
func (w *Workspace) AssumeLogin(login workspace.Login) { w.record.Login = &login }

func (w *Workspace) unknownLogin() error {
	return &report.Failure{
		Cause: report.State, Object: w.recordKey().String(),
		Reason: "the workspace's record was lost, and neither its state nor its template tells which cluster it is in",
		Remedy: "Start it once with a template that names the cluster, or delete it with --orphan.",
	}
}

// confirmNothingElsewhere is for a workspace that has nothing left in the management cluster.
// One in an existing cluster may run on, and without a record no build may write there.
func (w *Workspace) confirmNothingElsewhere(ctx context.Context) error {
	login := w.build.Login
	if login == nil {
		login = w.record.Login
	}
	if w.build.Kind != workspace.KindExisting || login == nil {
		return nil
	}
	inner, err := existing{lasting{w}}.connectTo(ctx, *login)
	if err != nil {
		return err
	}
	defer inner.close()
	key := namespaces.key("", w.build.InnerNamespace())
	if live, err := inner.Get(ctx, key); err != nil || live == nil || !w.owns(live) {
		return err
	}
	return &report.Failure{
		Cause: report.State, Object: key.String(),
		Reason: "it remains in the existing cluster, but the namespace " + w.namespace + " with the workspace's record was deleted from the management cluster",
		Remedy: "Start the workspace once, which restores the record, and try again.",
	}
}
