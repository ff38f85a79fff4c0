package vcluster

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// The entries of [spec.ReleaseSecret].
const (
	chartEntry   = "chart.tgz"
	releaseEntry = "release.json.gz"
)

// storedRelease is what the built-in installer keeps in the workspace's namespace. It is written
// before any object is, so that a later build can finish or undo whatever this one began.
type storedRelease struct {
	Chart  spec.Chart `json:"chart"`
	Values string     `json:"values"`
	// HostVersion is the management cluster's minor version, such as "1.34". The chart renders by it.
	HostVersion string `json:"host_version"`
	// Objects are kept as they were rendered, so that a newer Helm library restarts no control plane.
	Objects []*kube.Object `json:"objects"`
	// Stale lists objects of earlier values that are still to be deleted.
	Stale []spec.Ref `json:"stale,omitempty"`
	// TakingOver says that the provider's hold on the objects is still to be ended.
	TakingOver bool `json:"taking_over,omitempty"`
	// Deleting says that the cluster's destruction has begun.
	Deleting bool `json:"deleting,omitempty"`

	// archive is the chart, so that new values need no repository.
	archive []byte
}

// refs lists all objects that the release may have.
func (r *storedRelease) refs() []spec.Ref {
	return append(refsOf(r.Objects), r.Stale...)
}

func refsOf(objects []*kube.Object) []spec.Ref {
	refs := make([]spec.Ref, len(objects))
	for i, object := range objects {
		refs[i] = spec.RefTo(spec.TargetHost, object)
	}
	return refs
}

// staleAmong returns those of the earlier objects that a release no longer has, and that may be deleted, in their order.
func staleAmong(earlier []spec.Ref, objects []*kube.Object) []spec.Ref {
	stale := slices.DeleteFunc(apply.Leaving(earlier, refsOf(objects)), func(ref spec.Ref) bool {
		// Under older values the control plane's Service owns the claims that vcluster syncs, so those would go with it.
		return apply.HoldsData(ref.Kind) || ref.Kind == kube.Services.Name() && ref.Name == spec.ClusterName
	})
	slices.Reverse(stale)
	return stale
}

func (b builtIn) releaseKey() kube.Key {
	return kube.Secrets.Key(b.Build.Namespace, spec.ReleaseSecret)
}

// load returns nil if no release is stored. A damaged one counts as none, since a start can make it again.
func (b builtIn) load(ctx context.Context) (*storedRelease, error) {
	secret, err := kube.Get[corev1.Secret](ctx, b.Client, b.releaseKey())
	if err != nil || secret == nil {
		return nil, err
	}
	stored, err := decodeRelease(secret.Data)
	if err != nil {
		b.Report.Warnf("%s is damaged, so the next start renders the chart again: %v", b.releaseKey(), err)
	}
	return stored, nil
}

func (b builtIn) store(ctx context.Context, stored *storedRelease) error {
	r := render.Renderer{Build: b.Build.Build}
	return b.ApplyToHost(ctx, kube.FromTyped("v1", "Secret", &corev1.Secret{ObjectMeta: r.HostMeta(spec.ReleaseSecret), Data: stored.encode()}))
}

func (r *storedRelease) encode() map[string][]byte {
	var packed bytes.Buffer
	// The fastest level takes a tenth of the default's memory. A buffer cannot fail.
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zipper.Write(document.Must(json.Marshal(r)))
	_ = zipper.Close()
	return map[string][]byte{releaseEntry: packed.Bytes(), chartEntry: r.archive}
}

func decodeRelease(data map[string][]byte) (*storedRelease, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(data[releaseEntry]))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(fetch.Limit(unpacked, document.MaxBytes))
	if err != nil {
		return nil, err
	}
	stored := &storedRelease{archive: data[chartEntry]}
	if err := (document.Reader{}).JSON(text, stored); err != nil {
		return nil, err
	}
	return stored, nil
}
