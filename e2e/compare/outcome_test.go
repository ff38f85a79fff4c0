package compare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	stockprovisioner "github.com/coder/coder/v2/provisioner/terraform"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/coder-vcluster/provisionerd/provisioner"
)

// outcome is all that a provisioner told Coder about a template.
type outcome struct {
	// Answers holds one entry for each job that succeeded, as indented JSON.
	Answers string
	// RefusedAt is "import", "start" or "stop", if that job failed.
	RefusedAt, Refusal string
}

func ours(t *testing.T, tpl template) outcome {
	return play(t, tpl, func(ctx context.Context, options *provisionersdk.ServeOptions) error {
		return provisionersdk.Serve(ctx, provisioner.New(provisioner.Options{}), options)
	})
}

// theirs returns Terraform's answer. That of a test which has passed is kept until the template, Terraform, a provider or this suite changes.
func theirs(t *testing.T, tpl template) outcome {
	compute := func() outcome {
		return play(t, tpl, func(ctx context.Context, options *provisionersdk.ServeOptions) error {
			return stockprovisioner.Serve(ctx, &stockprovisioner.ServeOptions{
				ServeOptions: options, BinaryPath: stock.Binary, CliConfigPath: stock.CLIConfig,
			})
		})
	}
	// A registry's modules are inputs too, which no key has.
	if os.Getenv(modulesVariable) != "" {
		return compute()
	}
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	cache = filepath.Join(cache, "provisionerd-sandbox", "answers")
	key, err := json.Marshal([]any{stock.Fingerprint, suite, tpl, tpl.importRequest(), tpl.buildRequest(proto.WorkspaceTransition_START, nil)})
	require.NoError(t, err)
	file := filepath.Join(cache, fmt.Sprintf("%x.json", sha256.Sum256(key)))
	var got outcome
	if kept, err := os.ReadFile(file); err == nil && json.Unmarshal(kept, &got) == nil {
		return got
	}
	got = compute()
	encoded, err := json.Marshal(got)
	require.NoError(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			require.NoError(t, errors.Join(os.MkdirAll(cache, 0o755), os.WriteFile(file, encoded, 0o600)))
		}
	})
	return got
}

// play imports a template and starts a workspace of it. One session serves both,
// which spares Terraform an init. The stop has its own, and only the state.
func play(t *testing.T, tpl template, serve serveFunc) outcome {
	answers := map[string]any{}
	done := func(job string, err error) outcome {
		encoded, jsonErr := json.MarshalIndent(answers, "", " ")
		require.NoError(t, jsonErr)
		if err != nil {
			return outcome{Answers: string(encoded), RefusedAt: job, Refusal: err.Error()}
		}
		return outcome{Answers: string(encoded)}
	}

	s := openSession(t, serve)
	if err := s.init(tpl.archive(t)); err != nil {
		return done("import", err)
	}
	parsed, err := s.parse()
	if err != nil {
		return done("import", err)
	}
	imported, err := s.provision(tpl.importRequest(), proto.GraphSource_SOURCE_PLAN)
	if err != nil {
		return done("import", err)
	}
	parsed.Readme = nil
	forgetAppIDs(imported.graph)
	answers["parse"], answers["import"] = generic(t, parsed), imported.answer(t)

	started, err := s.provision(tpl.buildRequest(proto.WorkspaceTransition_START, nil), proto.GraphSource_SOURCE_STATE)
	if err != nil {
		return done("start", err)
	}
	answers["start"] = started.answer(t)
	if !tpl.Stop {
		return done("", nil)
	}

	s = openSession(t, serve)
	require.NoError(t, s.init(tpl.archive(t)))
	stopped, err := s.provision(tpl.buildRequest(proto.WorkspaceTransition_STOP, started.state), proto.GraphSource_SOURCE_STATE)
	if err == nil {
		answers["stop"] = stopped.answer(t)
	}
	return done("stop", err)
}

// answer leaves out only timings and the plan's JSON, which is Terraform's own.
func (p provisioned) answer(t *testing.T) any {
	p.graph.Timings = nil
	for _, preset := range p.graph.Presets {
		// Coder's provisioner lists these in the order of a Go map.
		slices.SortFunc(preset.Parameters, func(a, b *proto.PresetParameter) int { return cmp.Compare(a.Name, b.Name) })
	}
	return map[string]any{"graph": generic(t, p.graph), "dailyCost": p.plan.DailyCost, "aiTaskCount": p.plan.AiTaskCount}
}

// forgetAppIDs removes the ids that Coder's provisioner makes up for the apps of
// a plan. Coder's server does the same for an app without one.
func forgetAppIDs(graph *proto.GraphComplete) {
	for _, resource := range graph.Resources {
		for _, agent := range resource.Agents {
			apps := slices.Clone(agent.Apps)
			for _, container := range agent.Devcontainers {
				apps = append(apps, container.Apps...)
			}
			for _, app := range apps {
				app.Id = ""
			}
		}
	}
}

// generic goes through JSON twice, since protojson varies its spacing on purpose.
func generic(t *testing.T, message protobuf.Message) any {
	encoded, err := protojson.Marshal(message)
	require.NoError(t, err)
	var value any
	require.NoError(t, json.Unmarshal(encoded, &value))
	return value
}
