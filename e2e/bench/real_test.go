package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coder/coder/v2/provisionerd/proto"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

const (
	agentPods = "provisionerd/pod"
	rounds    = 3
	// nap outlasts Cluster API's connection to a sleeper, as a night does.
	nap = 90 * time.Second
)

// quickToEnd is for an agent that never connects: it cannot reach the stand-in for Coder.
func quickToEnd(t *scoped) harness.Source {
	return harness.Minimal().Insert(t, "workspace_pod.dev", "patch = yamlencode({ spec = { terminationGracePeriodSeconds = 1 } })")
}

func staged(stage sdkproto.PrebuiltWorkspaceBuildStage, running ...*sdkproto.RunningAgentAuthToken) harness.Option {
	return harness.Edit(func(build *proto.AcquiredJob_WorkspaceBuild) {
		build.Metadata.PrebuiltWorkspaceBuildStage, build.Metadata.RunningAgentAuthTokens = stage, running
	})
}

func tokenOf(report coder.Report) *sdkproto.RunningAgentAuthToken {
	for _, resource := range report.Completed.GetWorkspaceBuild().GetResources() {
		for _, agent := range resource.GetAgents() {
			return &sdkproto.RunningAgentAuthToken{Token: agent.GetToken()}
		}
	}
	return nil
}

// firstWords returns when the agent's container wrote its first line, by the node's clock.
func firstWords(t *scoped, env *harness.Env, w *harness.Workspace) (at time.Time) {
	request := env.Host.CoreV1().Pods(w.Namespace).GetLogs(w.AgentPods(t)[0].Name, &corev1.PodLogOptions{Container: "dev", Timestamps: true})
	harness.Eventually(t, func(ctx context.Context) error {
		log, err := request.DoRaw(ctx)
		if err == nil {
			stamp, _, _ := strings.Cut(string(log), " ")
			at, err = time.Parse(time.RFC3339Nano, stamp)
		}
		return err
	})
	return at
}

func BenchmarkRealCluster(b *testing.B) {
	within(b, harness.Options{ClusterOnly: true}, func(t *scoped, env *harness.Env) {
		template, all := env.Push(t, quickToEnd(t)), map[string][]time.Duration{}
		note := func(what string, wall time.Duration) { all[what] = append(all[what], wall) }
		build := func(what string, w *harness.Workspace, report coder.Report) {
			note(what, took(report))
			note("lag", report.Ended.Sub(firstWords(t, env, w)))
			for _, timing := range report.Timings {
				note(what+" "+timing.Resource, timing.EndedAt.Sub(timing.StartedAt))
			}
		}
		for range rounds {
			hand, w := newByHand(t, env), template.Workspace(t)
			note("create by hand", hand.create())
			hand.stop()
			created := w.Start(t, staged(sdkproto.PrebuiltWorkspaceBuildStage_CREATE))
			build("create", w, created)
			note("claim", took(w.Start(t, staged(sdkproto.PrebuiltWorkspaceBuildStage_CLAIM, tokenOf(created)))))
			note("stop", took(w.Stop(t)))
			<-time.After(nap)
			build("wake", w, w.Start(t))
			note("delete", took(w.Delete(t)))
			note("wake by hand", hand.wake())
			hand.remove()
		}
		compare("create, by hand and this", median(all["create by hand"]), median(all["create"]))
		compare("wake, by hand and this", median(all["wake by hand"]), median(all["wake"]))
		compare("create, and a claim", median(all["create"]), median(all["claim"]))
		for _, what := range []string{
			"create by hand", "create", "wake by hand", "wake", "stop", "delete", "lag",
			"create helm release", "create control plane", "create agents", "create agent pods", "wake control plane", "wake agent pods",
		} {
			fmt.Printf("%-24s %v\n", what, all[what])
		}
	})
}

// BenchmarkSleepers installs its sleepers with no pod, which is how the provider finds a stopped workspace.
func BenchmarkSleepers(b *testing.B) {
	within(b, harness.Options{ClusterOnly: true}, func(t *scoped, env *harness.Env) {
		template := env.Push(t, quickToEnd(t))
		create := func() time.Duration {
			var walls []time.Duration
			// Cluster API's and the provider's work on what came before would count against the first.
			<-time.After(nap)
			for range 7 {
				w := template.Workspace(t)
				walls = append(walls, took(w.Start(t)))
				w.Delete(t)
			}
			fmt.Println("creates:", walls)
			return median(walls)
		}
		alone := create()
		for range 200 {
			sleeper := newByHand(t, env)
			sleeper.apply("0", "0")
			t.Cleanup(sleeper.remove)
			harness.Eventually(t, func(ctx context.Context) error {
				_, err := env.Host.AppsV1().StatefulSets(sleeper.namespace).Get(ctx, "workspace", metav1.GetOptions{})
				return err
			})
		}
		compare("create among 200 sleepers, and alone", create(), alone)
	})
}
