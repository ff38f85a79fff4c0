package sandboxed

import (
	"testing"

	"github.com/coder/coder/v2/provisionerd/proto"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

// prebuild sends a build as Coder does for a workspace that nobody has claimed.
var prebuild = harness.Edit(func(build *proto.AcquiredJob_WorkspaceBuild) {
	build.Metadata.PrebuiltWorkspaceBuildStage = sdkproto.PrebuiltWorkspaceBuildStage_CREATE
	build.Metadata.WorkspaceOwner, build.Metadata.WorkspaceName = "prebuilds", "prebuild-1"
})

func claim(token string) harness.Option {
	return harness.Edit(func(build *proto.AcquiredJob_WorkspaceBuild) {
		build.Metadata.PrebuiltWorkspaceBuildStage = sdkproto.PrebuiltWorkspaceBuildStage_CLAIM
		build.Metadata.RunningAgentAuthTokens = []*sdkproto.RunningAgentAuthToken{{Token: token}}
	})
}

func TestClaimKeepsThePodAndRenewsTheKubeconfig(t *testing.T) {
	t.Parallel()
	template := env.Push(t, env.Shipped(t, "vcluster").Set("prebuilds", "2").Set("cluster_domain", "example.com"))
	require.EqualValues(t, 2, template.Import.Completed.GetTemplateImport().GetPresets()[0].GetPrebuild().GetInstances())
	w := template.Workspace(t)
	created := w.Start(t, prebuild)
	token, pod, generation := w.Run(t, "printenv CODER_AGENT_TOKEN"), w.AgentPods(t)[0], w.Objects(t, harness.VClusters)[0].GetGeneration()

	claimed := w.Start(t, claim(token))
	require.Empty(t, claimed.Completed.GetWorkspaceBuild().GetResourceReplacements())
	require.Equal(t, token+" admin@example.test", w.Run(t, "echo $CODER_AGENT_TOKEN $GIT_AUTHOR_EMAIL"))
	require.Equal(t, pod.UID, w.AgentPods(t)[0].UID)
	require.Equal(t, generation, w.Objects(t, harness.VClusters)[0].GetGeneration(), "Helm did not run")
	require.Contains(t, claimed.Kubeconfig(), "coder-admin-"+w.Name)
	require.NotEqual(t, env.Connect(t, created.Kubeconfig()).Config.BearerToken, env.Connect(t, claimed.Kubeconfig()).Config.BearerToken)
}

func TestClaimReportsWhatForcesARestart(t *testing.T) {
	t.Parallel()
	named := harness.Minimal().Insert(t, "workspace_pod.dev", "env = { NAME = data.coder_workspace.me.name }")
	t.Run("as written", func(t *testing.T) {
		t.Parallel()
		w := env.Push(t, named).Workspace(t)
		w.Start(t, prebuild)
		replacements := w.Start(t, claim(w.Run(t, "printenv CODER_AGENT_TOKEN"))).Completed.GetWorkspaceBuild().GetResourceReplacements()
		require.Len(t, replacements, 1)
		require.Equal(t, "workspace_pod.dev[0]", replacements[0].GetResource())
		require.Equal(t, []string{"env"}, replacements[0].GetPaths())
		require.Equal(t, w.Name, w.Run(t, "echo $NAME"))
	})
	t.Run("with ignore_changes", func(t *testing.T) {
		t.Parallel()
		w := env.Push(t, named.Insert(t, "workspace_pod.dev", "lifecycle { ignore_changes = all }")).Workspace(t)
		w.Start(t, prebuild)
		pod := w.AgentPods(t)[0]
		require.Empty(t, w.Start(t, claim(w.Run(t, "printenv CODER_AGENT_TOKEN"))).Completed.GetWorkspaceBuild().GetResourceReplacements())
		require.Equal(t, pod.UID, w.AgentPods(t)[0].UID)

		w.Stop(t)
		w.Start(t)
		require.Equal(t, w.Name, w.Run(t, "echo $NAME"))
	})
}
