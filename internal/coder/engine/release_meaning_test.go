package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A rewrite alone would not show two fields that have swapped their names.
func TestWhatTheFirstReleaseStoredKeepsItsMeaning(t *testing.T) {
	const namespace = "coder-11111111-1111-1111-1111-111111111112"
	stored, imported := releasedTuned.state(t), releasedImported.state(t)
	record, login := releasedTuned.record(t), releasedExisting.record(t).Login
	cache, _ := record.Volume("cache")
	source, pod := record.Sources["workspace_manifest.git"], record.Running["workspace_pod.dev[0]"]

	for field, c := range map[string]struct{ got, want any }{
		"state.provisionerd":       {stored.Format, stateFormat},
		"state.serial":             {stored.Serial, 1},
		"state.kind":               {stored.Kind, "vcluster"},
		"state.management_cluster": {stored.Host, "eu"},
		"state.namespace":          {stored.Namespace, namespace},
		"state.import.rotation":    {imported.Import.Rotation, "1"},
		"state.import.tokens":      {imported.Import.ByAgent["coder_agent.main"], "aaa3c8f5-f7ee-49a0-bfdf-d22d0476714f"},

		"format":             {record.Format, 5},
		"holder.build_id":    {record.Holder.BuildID, "22222222-2222-2222-2222-222222222222"},
		"holder.serial":      {record.Holder.Serial, 1},
		"holder.began":       {record.Holder.Began.Format(time.RFC3339Nano), "2026-12-26T11:54:44.57313046Z"},
		"home":               {record.Home, stored.Home},
		"owner":              {record.Owner, "owner"},
		"name":               {record.Name, "dev"},
		"coder_url":          {record.CoderURL, "http://127.0.0.1:42693"},
		"endpoint":           {record.Endpoint, "https://" + releasedTuned.id + ".clusters.example.com:443"},
		"delete_timeout_ns":  {record.DeleteTimeout, 7 * time.Minute},
		"kubernetes_version": {record.ControlPlane.KubernetesVersion, "1.33.4"},
		"chart":              {record.ControlPlane.Chart, spec.Chart{Repo: "https://charts.loft.sh", Name: "vcluster", Version: "0.32.1"}},
		"store":              {record.ControlPlane.Store, "database.embedded"},
		"ran":                {record.Ran(), true},
		"login":              {*login, spec.Login{Namespace: "clusters", Secret: "team", Key: "admin", Server: "https://127.0.0.1:23973"}},
		"volume.size":        {cache.Size.String(), "2Gi"},
		"volume.class":       {cache.StorageClass, "standard"},
		"volume.access_mode": {cache.AccessMode, "ReadWriteMany"},
		"source":             {source.Source, spec.Source{URL: "http://127.0.0.1:46245/.git", Ref: "main", Commit: "5458042197d43081e97d5cb900489a70448105c8"}},
		"source.object":      {source.Objects[0].Ref, spec.Ref{Target: spec.TargetCluster, APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: "git-one"}},
		"source.fields":      {source.Objects[0].Fields, "f4c87cb1f3"},
		"inventory":          {record.Inventory[6], spec.Ref{Target: spec.TargetHost, APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: "outside"}},
		"running.revision":   {pod.Revision, "6b1f743e43"},
		"running.arguments":  {pod.Arguments["image"], "a498cb8484"},
	} {
		assert.EqualValues(t, c.want, c.got, field)
	}
}

func TestWhatTheSecondReleaseAddedKeepsItsMeaning(t *testing.T) {
	const spareID, clusterID = "d6a5e685-1b27-5ecc-9b56-faf1c3887012", "10f5187c-bde5-489a-89d3-0dda7ade488a"
	spare, moved, existing := releasedSpare.state(t), releasedMoved.state(t), releasedWithSummary.state(t)
	helm, move := releasedHelm.record(t), releasedMoved.record(t).Move
	size := helm.LastStart.Sizes["apps/data"]

	for field, c := range map[string]struct{ got, want any }{
		"state.spare_id":              {spare.ClusterID, spareID},
		"state.namespace":             {spare.Namespace, "coder-" + spareID},
		"state with no spare":         {moved.ClusterID, releasedMoved.id},
		"state.management_cluster_id": {spare.ManagementClusterID, clusterID},
		"state.delete_timeout_ns":     {spare.DeleteTimeout, 10 * time.Minute},
		"state.login":                 {*existing.Login, spec.Login{Namespace: "clusters", Secret: "team"}},
		"state.cluster_id":            {existing.ExistingUID, clusterID},
		"state.terraform":             {IsTerraformState(moved.Terraform), true},
		"state.moved":                 {moved.Moved, true},

		"home":       {releasedSpare.record(t).Home, spare.Home},
		"cluster_id": {releasedWithSummary.record(t).ExistingUID, clusterID},
		"template":   {helm.Template, "e2e-rx5ir5sn"},
		"installer":  {helm.Installer, spec.InstallerBuiltIn},
		"disposable": {helm.IsDisposable(), false},
		"completed":  {helm.LastStart.Completed, true},
		"versions":   {helm.LastStart.Versions, spec.Versions{Kubernetes: "1.34.3", Chart: "0.36.1"}},
		"sizes":      {size.String(), "2Gi"},
		"namespaces": {helm.Namespaces, []string{"apps"}},
		"transient":  {helm.Transient, []spec.Ref{{Target: spec.TargetCluster, APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: "transient"}}},
		"releases": {helm.Releases, []record.Release{
			{ReleaseName: spec.ReleaseName{Namespace: "apps", Name: "app"}},
			{ReleaseName: spec.ReleaseName{Namespace: "default", Name: "scratch"}, Transient: true},
		}},
		"move": {*move, spec.Move{Revision: "a/3", Claims: []spec.OldClaim{{Namespace: "terraform", Name: "home", Volume: "home", Copied: true}}, Done: true}},
	} {
		assert.EqualValues(t, c.want, c.got, field)
	}
}
