package converge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/eval"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

var errDamaged = errors.New("damaged record")

func (w *Workspace) recordKey() kube.Key {
	return secrets.key(w.namespace, w.build.HostName(workspace.RecordSecret))
}

// readRecord also returns the Secret's resource version, which is empty if there is none.
func (w *Workspace) readRecord(ctx context.Context) (workspace.Record, string, error) {
	var record workspace.Record
	secret, err := kube.Get[corev1.Secret](ctx, w.client, w.recordKey())
	if err != nil || secret == nil {
		return record, "", err
	}
	if err := w.checkOwn(w.recordKey(), secret); err != nil {
		return record, "", err
	}
	err = json.Unmarshal(secret.Data[workspace.RecordEntry], &record)
	if record.Format > workspace.RecordFormat {
		return workspace.Record{}, "", &report.Failure{
			Cause: report.State, Object: w.recordKey().String(),
			Reason: fmt.Sprintf("a newer release of provisionerd wrote it, in format %d, and this one reads up to %d", record.Format, workspace.RecordFormat),
			Remedy: "Upgrade the provisioner. Nothing was changed.",
		}
	}
	if err != nil || record.Format < 1 {
		return workspace.Record{}, secret.ResourceVersion, &report.Failure{
			Cause: report.State, Object: w.recordKey().String(), Err: errDamaged,
			Reason: "it does not hold the workspace's record",
			Remedy: "Restore it from a backup. Deleting it keeps all volumes and versions, but generated secrets are then made anew.",
		}
	}
	return record, secret.ResourceVersion, nil
}

// claim makes this build the only one that may write. Coder gives up on a
// silent build after five minutes and starts the next, but the first may only
// be asleep. The same write stores a change to the record.
func (w *Workspace) claim(ctx context.Context, change func(*workspace.Record)) error {
	return untilSettled(ctx, func() error {
		record, version, err := w.readRecord(ctx)
		if err != nil && !errors.Is(err, errDamaged) {
			return err
		}
		if record.Format == 0 && w.record.Recovered {
			record = w.record.Clone()
		}
		holder := record.Holder
		switch {
		case version == "" && w.record.Format != 0:
			return w.superseded()
		case holder.Serial > w.build.Serial && holder.BuildID != w.build.ID && holder.Began.After(w.build.Began):
			// The holder is unknown to this build's state. Clocks decide only then.
			return w.superseded()
		}
		record.Home, record.LastStart = w.build.Home, new(record.Started())
		record.Holder = workspace.Holder{BuildID: w.build.ID, Serial: max(holder.Serial, w.build.Serial) + 1, Began: w.build.Began}
		change(&record)
		return w.writeRecord(ctx, record, version)
	})
}

// fence fails if another build has claimed the workspace since this one did. It
// returns the record's resource version.
func (w *Workspace) fence(ctx context.Context) (string, error) {
	record, version, err := w.readRecord(ctx)
	if err == nil && record.Holder.BuildID != w.build.ID {
		err = w.superseded()
	}
	return version, err
}

func (w *Workspace) superseded() error {
	return &report.Failure{
		Cause: report.Superseded, Object: "Build " + w.build.ID,
		Reason: "a newer build has taken over the workspace",
		Remedy: "This one changes nothing more; see the newer build's log.",
	}
}

// remember stores a change to the record. It writes nothing if there is none.
func (w *Workspace) remember(ctx context.Context, change func(*workspace.Record)) error {
	record := w.record.Clone()
	change(&record)
	if record.Equal(w.record) {
		return nil
	}
	// A record that is still as this build wrote it has no newer holder.
	if err := w.writeRecord(ctx, record, w.written); !isRace(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return untilSettled(ctx, func() error {
		version, err := w.fence(ctx)
		if err != nil {
			return err
		}
		return w.writeRecord(ctx, record, version)
	})
}

func (w *Workspace) writeRecord(ctx context.Context, record workspace.Record, version string) error {
	record.Format = workspace.RecordFormat
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: w.namespace, Name: w.recordKey().Name, ResourceVersion: version, Labels: workspace.Labels(w.build.WorkspaceID)}
	meta.Labels[workspace.LabelRecord] = "true"
	secret := workspace.Object("v1", "Secret", &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{workspace.RecordEntry: data}})
	secret, err = put(ctx, w.client, secret)
	if err != nil {
		return err
	}
	w.record, w.written = record, secret.GetResourceVersion()
	return nil
}

// Remember stores what evaluations must find again. It follows a start or stop of the same build.
func (w *Workspace) Remember(ctx context.Context, memory eval.Memory) error {
	return explain(w.remember(ctx, func(record *workspace.Record) { record.Memory = memory }))
}
