package vcluster

import (
	"bytes"
	"compress/gzip"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestChooseInstaller(t *testing.T) {
	t.Parallel()
	const auto, builtIn, byProvider = spec.InstallerAuto, spec.InstallerBuiltIn, spec.InstallerProvider
	ran := &record.ControlPlane{Ran: true}
	fresh, providers, own := record.Record{}, record.Record{ControlPlane: ran}, record.Record{ControlPlane: ran, Installer: builtIn}
	for name, c := range map[string]struct {
		setting   spec.Installer
		stored    record.Record
		installed bool
		want      spec.Installer
		refusal   string
	}{
		"new, with the provider":               {auto, fresh, true, builtIn, ""},
		"new, told to use the provider":        {byProvider, fresh, true, byProvider, ""},
		"the provider's cluster was discarded": {auto, record.Record{ControlPlane: &record.ControlPlane{}}, true, builtIn, ""},
		"new, without it":                      {auto, fresh, false, builtIn, ""},
		"new, told to use the built-in one":    {builtIn, fresh, true, builtIn, ""},
		"new, told to use a missing provider":  {byProvider, fresh, false, "", "--installer auto"},
		"remembered, though the provider came": {auto, own, true, builtIn, ""},
		"remembered against the setting":       {byProvider, own, true, builtIn, ""},
		"the provider's stays so":              {auto, providers, true, byProvider, ""},
		"taken over":                           {builtIn, providers, true, builtIn, ""},
		"taken over after the provider went":   {builtIn, providers, false, builtIn, ""},
		"never taken over unasked":             {auto, providers, false, "", "--installer builtin"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, err := chooseInstaller(c.setting, c.stored, c.installed)
			require.Equal(t, c.want, got)
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		})
	}
}

func TestStaleObjectsNeverHoldData(t *testing.T) {
	t.Parallel()
	parse := func(text string) []*kube.Object {
		objects, err := spec.ParseObjects(text)
		require.NoError(t, err)
		return objects
	}
	earlier := refsOf(parse(`
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: kept}}
---
{apiVersion: v1, kind: Service, metadata: {name: workspace}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}
---
{apiVersion: v1, kind: Service, metadata: {name: dropped}}`))
	now := parse(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kept}}`)
	require.Equal(t, earlier[3:], staleAmong(append(earlier, earlier...), now))
}

func TestHelmsFieldsAreAdoptedOnce(t *testing.T) {
	t.Parallel()
	status := metav1.ManagedFieldsEntry{Manager: "kube-controller-manager", Operation: metav1.ManagedFieldsOperationUpdate, Subresource: "status"}
	byHelm := metav1.ManagedFieldsEntry{Manager: helmManager, Operation: metav1.ManagedFieldsOperationUpdate}
	scaled := metav1.ManagedFieldsEntry{Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate}
	applied := metav1.ManagedFieldsEntry{Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationApply}

	entries, changed := adopted([]metav1.ManagedFieldsEntry{status, byHelm, scaled})
	require.True(t, changed)
	require.Equal(t, []metav1.ManagedFieldsEntry{status, applied, scaled}, entries)
	_, changed = adopted(append(entries, byHelm))
	require.False(t, changed)
}

// storedReleaseText is in users' clusters, so every later release must read it.
const storedReleaseText = `{
  "chart": {"repo": "https://charts.example.com", "name": "vcluster", "version": "0.36.1"},
  "values": "telemetry:\n  enabled: false\n",
  "host_version": "1.34",
  "objects": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "workspace", "namespace": "n"}, "spec": {"replicas": 1}}],
  "stale": [{"target": "host", "api_version": "v1", "kind": "Service", "namespace": "n", "name": "old"}],
  "taking_over": true,
  "deleting": true
}`

func TestStoredReleaseFormat(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write([]byte(storedReleaseText))
	require.NoError(t, errors.Join(err, zipper.Close()))
	stored, err := decodeRelease(map[string][]byte{"release.json.gz": packed.Bytes(), "chart.tgz": []byte("archive")})
	require.NoError(t, err)

	set := &kube.Object{Object: map[string]any{
		"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": map[string]any{"name": "workspace", "namespace": "n"}, "spec": map[string]any{"replicas": int64(1)},
	}}
	require.Equal(t, &storedRelease{
		Chart:  spec.Chart{Repo: "https://charts.example.com", Name: "vcluster", Version: "0.36.1"},
		Values: "telemetry:\n  enabled: false\n", HostVersion: "1.34", Objects: []*kube.Object{set},
		Stale:      []spec.Ref{{Target: spec.TargetHost, APIVersion: "v1", Kind: "Service", Namespace: "n", Name: "old"}},
		TakingOver: true, Deleting: true, archive: []byte("archive"),
	}, stored)
	again, err := decodeRelease(stored.encode())
	require.NoError(t, err)
	require.Equal(t, stored, again)
}
