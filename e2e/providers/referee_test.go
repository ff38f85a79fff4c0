package providers

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// referee is the configuration with which Terraform finds its providers.
type referee struct{ cliConfig string }

func newReferee(t *testing.T) referee {
	config, err := process.Output(t.Context(), env.Checkout.Path("e2e/compare"), nil, "go", "run", "./cmd/mirror", env.WriteFiles(t, nil), "kubernetes", "helm", "http", "null", "random")
	require.NoError(t, err)
	return referee{config}
}

// question is a template for Terraform, with the objects that its cluster has before.
type question struct {
	Source harness.Source
	Given  []string
	Stop   bool
}

type answer struct{ Created, Stopped outcome }

// answer runs Terraform. The answer of a test that has passed is kept until the question, Terraform, a provider or the suite's code changes.
func (r referee) answer(t *testing.T, asked question) (got answer) {
	file := r.fileFor(t, asked)
	if kept, err := os.ReadFile(file); err == nil && os.Getenv(modulesVariable) == "" && json.Unmarshal(kept, &got) == nil {
		return got
	}
	theirs := newSide(t)
	for _, object := range asked.Given {
		theirs.cluster.Apply(t, object)
	}
	theirs.startTerraform(t, r)
	if got.Created = theirs.create(t, theirs.push(t, asked.Source)); asked.Stop && got.Created.Refusal == "" {
		got.Stopped = theirs.stop(t)
	}
	encoded, err := json.Marshal(got)
	require.NoError(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, encoded, 0o600)))
		}
	})
	return got
}

func (r referee) fileFor(t *testing.T, asked question) string {
	key := sha256.New()
	require.NoError(t, json.NewEncoder(key).Encode(asked))
	// The patterns are valid.
	own, _ := filepath.Glob("*.go")
	standIns, _ := filepath.Glob("../internal/*/*.go")
	for _, name := range slices.Concat(own, standIns, []string{"../compare/go.mod", filepath.Join(filepath.Dir(r.cliConfig), "fingerprint")}) {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		key.Write(content)
	}
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(cache, "provisionerd-sandbox", "answers", fmt.Sprintf("%x.json", key.Sum(nil)))
}
