package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// ErrDamaged says that the record's Secret exists, and holds no record.
var ErrDamaged = errors.New("damaged record")

// Store reads and writes one workspace's record for one build.
type Store struct {
	// Record is the record as this build last read or wrote it. [Store.Update] changes it.
	Record Record

	client *kube.Client
	build  *Build
	// written is the Secret's resource version after this build's last write.
	written string
}

// NewStore returns a store with an empty record. It sends no request.
func NewStore(client *kube.Client, build *Build) *Store { return &Store{client: client, build: build} }

// Acquired says that this build has written the record.
func (s *Store) Acquired() bool { return s.written != "" }

// Read returns the stored record and its Secret's resource version, which is empty if there is none.
func (s *Store) Read(ctx context.Context) (Record, string, error) {
	var record Record
	secret, err := kube.Get[corev1.Secret](ctx, s.client, s.build.RecordKey())
	if err != nil || secret == nil {
		return record, "", err
	}
	if err := s.build.CheckOwns(s.build.RecordKey(), secret); err != nil {
		return record, "", err
	}
	record, err = Parse(secret.Data[spec.RecordEntry], s.build.LabelID())
	if record.Format > Format {
		return Record{}, "", &report.Failure{
			Cause: report.State, Object: s.build.RecordKey().String(),
			Reason: fmt.Sprintf("a newer release of provisionerd wrote it, in format %d, and this one reads up to %d", record.Format, Format),
			Remedy: "Upgrade the provisioner. Nothing was changed.",
		}
	}
	if err != nil || record.Format < 1 {
		return Record{}, secret.ResourceVersion, &report.Failure{
			Cause: report.State, Object: s.build.RecordKey().String(), Err: ErrDamaged,
			Reason: "it does not hold the workspace's record",
			Remedy: "Restore it from a backup. Deleting it keeps all volumes and versions, but generated secrets are then made anew.",
		}
	}
	return record, secret.ResourceVersion, nil
}

// Acquire makes this build the record's holder, and so the only build that may write.
// Coder gives up on a silent build after five minutes and starts the next, but the
// first may only have been paused. The same write stores a change to the record.
func (s *Store) Acquire(ctx context.Context, change func(*Record)) error {
	return kube.RetryOnConflict(ctx, func() error {
		record, version, err := s.Read(ctx)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		if record.Format == 0 && s.Record.Recovered {
			record = s.Record.Clone()
		}
		if deleted := version == "" && s.Record.Format != 0; deleted || record.Holder.isNewerThan(s.build) {
			return s.superseded()
		}
		record.Home = s.build.Home
		record.Holder = Holder{BuildID: s.build.ID, Serial: max(record.Holder.Serial, s.build.Serial) + 1, Began: s.build.Began, Stateless: s.build.Serial == 0}
		change(&record)
		return s.write(ctx, record, version)
	})
}

// isNewerThan says whether the holder came after a build. A holder whose serial is in the
// build's state came before it. A higher serial belongs either to a newer build or to an
// older one that died before Coder got its state, and only the clocks can tell which.
func (h Holder) isNewerThan(build *Build) bool {
	return h.Serial > build.Serial && h.BuildID != build.ID && h.Began.After(build.Began)
}

// Fence fails if another build has acquired the record since this one did.
func (s *Store) Fence(ctx context.Context) error {
	_, err := s.versionIfHolder(ctx)
	return err
}

// versionIfHolder returns the Secret's resource version, if this build is still the holder.
func (s *Store) versionIfHolder(ctx context.Context) (string, error) {
	record, version, err := s.Read(ctx)
	if err == nil && record.Holder.BuildID != s.build.ID {
		err = s.superseded()
	}
	return version, err
}

func (s *Store) superseded() error {
	return &report.Failure{
		Cause: report.Superseded, Object: "Build " + s.build.ID,
		Reason: "a newer build has taken over the workspace",
		Remedy: "This one changes nothing more; see the newer build's log.",
	}
}

// Update stores a change to the record. It writes nothing if there is none.
func (s *Store) Update(ctx context.Context, change func(*Record)) error {
	record := s.Record.Clone()
	change(&record)
	if record.Equal(s.Record) {
		return nil
	}
	// A record that is still as this build wrote it has no newer holder.
	if err := s.write(ctx, record, s.written); !kube.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return kube.RetryOnConflict(ctx, func() error {
		version, err := s.versionIfHolder(ctx)
		if err != nil {
			return err
		}
		return s.write(ctx, record, version)
	})
}

func (s *Store) write(ctx context.Context, record Record, version string) error {
	record.Format = Format
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: s.build.Namespace, Name: s.build.RecordKey().Name, ResourceVersion: version, Labels: spec.Labels(s.build.LabelID())}
	meta.Labels[spec.LabelRecord] = "true"
	secret, err := kube.Put(ctx, s.client, kube.FromTyped("v1", "Secret", &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{spec.RecordEntry: data}}))
	if err != nil {
		return err
	}
	s.Record, s.written = record, secret.GetResourceVersion()
	return nil
}
