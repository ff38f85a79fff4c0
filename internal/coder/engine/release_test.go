package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/cluster/vcluster"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A releasedWorkspace is a folder of testdata with what a release stored and rendered. Users have such
// workspaces, so the files never change. When a test here fails, mend the code.
type releasedWorkspace struct{ name, id string }

var (
	releasedVCluster = releasedWorkspace{"7f03440/vcluster", "11111111-1111-1111-1111-111111111111"}
	releasedTuned    = releasedWorkspace{"7f03440/vcluster-tuned", "11111111-1111-1111-1111-111111111112"}
	releasedExisting = releasedWorkspace{"7f03440/existing", "11111111-1111-1111-1111-111111111114"}
	releasedImported = releasedWorkspace{"7f03440/imported", "11111111-1111-1111-1111-111111111115"}

	releasedBuiltIn     = releasedWorkspace{"5784a77/builtin", "5bd89b4b-f2f4-479b-a12a-b621adf0a28d"}
	releasedSpare       = releasedWorkspace{"5784a77/spare", "4e32c22f-94f3-4f49-b47a-b905e6fe7f2e"}
	releasedHelm        = releasedWorkspace{"5784a77/helm", "7c8b9f58-3134-4399-b951-9e832293ec9d"}
	releasedMoved       = releasedWorkspace{"5784a77/moved", "16323c35-5ddb-4ad0-bab2-377084cdd308"}
	releasedWithSummary = releasedWorkspace{"5784a77/existing", "0154933e-7573-41a1-b776-8f891dfb67c1"}

	releasedWorkspaces = []releasedWorkspace{
		releasedVCluster, releasedTuned, {"7f03440/cluster_api", "11111111-1111-1111-1111-111111111113"}, releasedExisting, releasedImported,
		releasedBuiltIn, releasedSpare, releasedHelm, releasedMoved, releasedWithSummary,
	}
)

func (w releasedWorkspace) file(t *testing.T, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", w.name, name))
	require.NoError(t, err)
	return data
}

func (w releasedWorkspace) state(t *testing.T) state {
	parsed, err := parseState(w.file(t, "state.json"), w.id)
	require.NoError(t, err)
	return parsed
}

func (w releasedWorkspace) record(t *testing.T) record.Record {
	stored, err := record.Parse(w.file(t, "record.json"), w.id)
	require.NoError(t, err)
	return stored
}

// nextStart returns what today's code makes of the workspace's template, state
// and record. The workspace has been renamed since, which ignore_changes hides.
func (w releasedWorkspace) nextStart(t *testing.T) render.Renderer {
	files := archive.New()
	require.NoError(t, errors.Join(
		files.WriteFile("main.tf", w.file(t, "main.tf"), 0o644),
		files.WriteFile("common.tf", w.file(t, "../common.tf"), 0o644),
	))
	if w == releasedHelm {
		for _, name := range []string{"chart/Chart.yaml", "chart/templates/app.yaml"} {
			require.NoError(t, files.WriteFile(name, w.file(t, name), 0o644))
		}
	}
	settings := DefaultSettings()
	settings.GivenNamespaces, settings.ManagementClusters = []string{"clusters"}, map[string]string{"eu": "absent"}
	job := New(settings, nil).NewJob(report.Discard)
	_, err := job.load(t.Context(), files, nil)
	require.NoError(t, err)

	stored := w.state(t)
	record := record.Record{Home: stored.Home, Memory: stored.Memory}
	if w != releasedImported {
		record = w.record(t)
	}
	req := &proto.PlanRequest{Metadata: &proto.Metadata{
		WorkspaceTransition: proto.WorkspaceTransition_START, WorkspaceId: w.id, WorkspaceBuildId: "33333333-3333-3333-3333-333333333333",
		WorkspaceName: "renamed", WorkspaceOwner: "owner", CoderUrl: "https://coder.example.com",
	}}
	result, diags := job.evaluate(t.Context(), pass{req: req, memory: record.Memory})
	require.False(t, diags.HasErrors(), "%v", diags)
	spec, diags := job.decode(t.Context(), req, result, nil, record)
	require.False(t, diags.HasErrors(), "%v", diags)
	return render.Renderer{Spec: spec, Build: identify(req, stored.Home), Record: &record, Site: render.Site{ClusterAPIVersion: "v1beta2"}}
}

// listing adds to a start's objects those that `provisionerd render` leaves out.
func listing(t *testing.T, r render.Renderer) string {
	text := cluster.Listing(kinds.Of(r.Build.Kind), r, nil, "start", &scrub.Scrubber{})
	if r.Build.Kind == spec.KindImported {
		return text
	}
	account, binding := r.Access()
	for _, object := range []*unstructured.Unstructured{account, binding, render.Grant(r.Build.Layout, "provisionerd-workspace", "system:serviceaccount:coder:provisionerd")} {
		document, err := yaml.Marshal(object.Object)
		require.NoError(t, err)
		text += "---\n" + string(document)
	}
	return text
}

// requireKept fails unless today holds all that the release stored. It may hold more fields.
func requireKept(t *testing.T, released, today any, path string) {
	t.Helper()
	switch released := released.(type) {
	case map[string]any:
		require.IsType(t, released, today, path)
		for key, value := range released {
			requireKept(t, value, today.(map[string]any)[key], path+"."+key)
		}
	case []any:
		require.Len(t, today, len(released), path)
		for i, value := range released {
			requireKept(t, value, today.([]any)[i], fmt.Sprintf("%s[%d]", path, i))
		}
	default:
		require.Equal(t, released, today, path)
	}
}

func TestWhatTheReleaseStoredSurvivesARewrite(t *testing.T) {
	// The conversions rename two fields, and drop one that the Helm values tell.
	converted := strings.NewReplacer(`"spare_id"`, `"cluster"`, `"cluster_id"`, `"existing_uid"`)
	decode := func(t *testing.T, data []byte) (fields map[string]any) {
		require.NoError(t, json.Unmarshal([]byte(converted.Replace(string(data))), &fields))
		delete(fields, "provisionerd")
		delete(fields, "format")
		if controlPlane, ok := fields["control_plane"].(map[string]any); ok {
			delete(controlPlane, "beta_mutation")
		}
		if fields["disposable"] == false {
			delete(fields, "disposable")
		}
		return fields
	}
	for _, w := range releasedWorkspaces {
		t.Run(w.name, func(t *testing.T) {
			require.True(t, IsState(w.file(t, "state.json")))
			requireKept(t, decode(t, w.file(t, "state.json")), decode(t, w.state(t).encode()), "state")
			if w == releasedImported {
				return // It has no namespace to keep a record in.
			}
			rewritten, err := json.Marshal(w.record(t).Clone())
			require.NoError(t, err)
			requireKept(t, decode(t, w.file(t, "record.json")), decode(t, rewritten), "record")
		})
	}
}

// pinnedFields lists by kind what an API server refuses to change, or what restarts a control plane.
var pinnedFields = map[string][]string{
	"Secret":                {"type"},
	"PersistentVolumeClaim": {"spec"},
	"Deployment":            {"spec.selector"},
	"RoleBinding":           {"roleRef"},
	"ClusterRoleBinding":    {"roleRef"},
	"ResourceQuota":         {"spec.scopes", "spec.scopeSelector"},
	"ClusterResourceSet":    {"spec.clusterSelector", "spec.strategy"},
	"Cluster":               {"spec"},
	// The provider runs Helm at any change of the spec, and the chart hashes its values into the pod.
	"VCluster": {"spec"},
}

// podSecret begins the name of the pod's Secret. The rest is a digest of its content, which has each build's token.
const podSecret = "dev-env-"

func byIdentity(t *testing.T, text string) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for document := range strings.SplitSeq(text, "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document+"\n"), &object.Object))
		name := object.GetName()
		if strings.HasPrefix(name, podSecret) {
			name = podSecret
		}
		objects[fmt.Sprintf("%s %s/%s", object.GroupVersionKind().GroupKind(), object.GetNamespace(), name)] = object
	}
	return objects
}

func fieldOf(object *unstructured.Unstructured, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	return value
}

func TestTheReleasesObjectsKeepTheirIdentity(t *testing.T) {
	for _, w := range releasedWorkspaces {
		t.Run(w.name, func(t *testing.T) {
			r := w.nextStart(t)
			today := byIdentity(t, listing(t, r))
			for identity, released := range byIdentity(t, string(w.file(t, "objects.yaml"))) {
				// The release listed a manifest's objects without the namespace that it put them in.
				identity = strings.Replace(identity, "ConfigMap /", "ConfigMap "+cmp.Or(r.Build.OnlyNamespace(spec.TargetCluster), "default")+"/", 1)
				require.Contains(t, slices.Sorted(maps.Keys(today)), identity)
				for _, path := range []string{"metadata.labels", "spec.template.metadata.labels"} {
					if labels := fieldOf(released, path); labels != nil {
						requireKept(t, labels, fieldOf(today[identity], path), identity+" "+path)
					}
				}
				// A running control plane keeps its values without the newer defaults, and gets those at its next wake.
				if values, ok := fieldOf(released, "spec.helmRelease.values").(string); ok {
					assert.Contains(t, vcluster.EarlierValues(r), values)
					require.NoError(t, unstructured.SetNestedField(today[identity].Object, values, "spec", "helmRelease", "values"))
				}
				for _, path := range pinnedFields[released.GetKind()] {
					assert.Equal(t, fieldOf(released, path), fieldOf(today[identity], path), "%s %s", identity, path)
				}
			}
		})
	}
}

func TestTheReleasesGeneratedAndIgnoredValuesReachThePod(t *testing.T) {
	for _, w := range releasedWorkspaces {
		t.Run(w.name, func(t *testing.T) {
			r := w.nextStart(t)
			secret := byIdentity(t, string(w.file(t, "objects.yaml")))["Secret "+r.Build.InnerNamespace()+"/"+podSecret]
			require.NotNil(t, secret)
			for _, name := range []string{"KEPT_PASSWORD", "KEPT_STRING", "KEPT_ID", "KEPT_UUID", "KEPT_FIRST_NAME"} {
				assert.Equal(t, fieldOf(secret, "stringData."+name), r.Spec.Pods[0].Env[name], name)
			}
		})
	}
}

// Otherwise the claim of a prebuild that the release made would report a restart that does not happen.
func TestTheReleasesControlPlanesKeepTheirFingerprint(t *testing.T) {
	for _, w := range []releasedWorkspace{releasedVCluster, releasedTuned, releasedBuiltIn, releasedSpare} {
		r := w.nextStart(t)
		for _, restart := range r.Record.Restarts(r.Spec) {
			assert.NotEqual(t, r.Spec.Cluster.Address, restart.Address, "%s: %q", w.name, restart.Arguments)
		}
	}
}
