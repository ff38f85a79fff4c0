package providers

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
)

type verdict string

const (
	equal         verdict = "equal"
	refusedByBoth verdict = "refused by both"
	needsProvider verdict = "needs another provider"
	different     verdict = "different"
)

// oneLine is what a team adds. The isolation block lets in whatever pod a template has, and changes none.
const oneLine = `resource "workspace_cluster" "compared" {
  isolation {
    pod_security   = "privileged"
    resource_quota = false
  }
}`

var (
	blockHeader = regexp.MustCompile(`(?m)^(?:resource|data) "([a-z0-9]+)_?\w*"`)
	// ownProviders restates docs/language.md, so that the product does not decide what it is excused from.
	ownProviders = []string{"coder", "kubernetes", "helm", "terraform", "null", "http", "random"}
	shareAdvice  = regexp.MustCompile(`adding\s+(\S+)\s+to\s+--shared-objects`)
)

// judge creates a workspace on both sides, and stops it if asked. It fails the test unless they agree.
func (r referee) judge(t *testing.T, source harness.Source, stop bool) verdict {
	for name, content := range source.Files {
		for _, match := range blockHeader.FindAllStringSubmatch(content, -1) {
			if strings.HasSuffix(name, ".tf") && !slices.Contains(ownProviders, match[1]) {
				return needsProvider
			}
		}
	}
	ours := newSide(t)
	require.NoError(t, env.Sandbox.Instant.Use(ours.server.Config))

	// The operator shares what the push asks for, and Terraform finds the same objects in its cluster.
	shared := map[string]bool{}
	var imported coder.Report
	for asked := true; asked; {
		ours.startDaemon(t, slices.Collect(maps.Keys(shared)))
		imported, asked = ours.push(t, source.With("cluster.tf", oneLine).ForDaemon()), false
		for _, match := range shareAdvice.FindAllStringSubmatch(imported.Told(), -1) {
			if !shared[match[1]] {
				shared[match[1]], asked = true, true
				env.Host.Apply(t, sharedObject(match[1]))
			}
		}
	}
	got := ours.create(t, imported)
	asked := question{Source: source, Stop: stop}
	// Terraform expects the namespaces that the template does not declare.
	declared := ours.namespaces(t)
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if !declared[name] {
			asked.Given = append(asked.Given, "{apiVersion: v1, kind: Namespace, metadata: {name: '"+name+"'}}")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		if !declared[strings.Split(name, "/")[1]] {
			asked.Given = append(asked.Given, sharedObject(name))
		}
	}
	theirs := r.answer(t, asked)
	want := theirs.Created
	if want.Refusal != "" && got.Refusal != "" {
		t.Logf("Terraform: %s\n\nprovisionerd: %s", want.Refusal, got.Refusal)
		return refusedByBoth
	}
	require.Empty(t, want.Refusal, "only Terraform refuses")
	require.Empty(t, got.Refusal, "only provisionerd refuses")
	agree := func(what string, want, got outcome) {
		excuseDifferences(want.Objects, got.Objects)
		if diff := cmp.Diff(want.Resources, got.Resources) + cmp.Diff(want.Objects, got.Objects); diff != "" {
			t.Errorf("after the %s (-Terraform +provisionerd):\n%s", what, diff)
		}
	}
	require.NotEmpty(t, want.Objects)
	if agree("create", want, got); stop {
		agree("stop", theirs.Stopped, ours.stop(t))
	}
	if t.Failed() {
		return different
	}
	return equal
}

// sharedObject returns a namespace and an object for KIND/NAMESPACE/NAME.
func sharedObject(shared string) string {
	parts := strings.Split(shared, "/")
	return "{apiVersion: v1, kind: Namespace, metadata: {name: '" + parts[1] + "'}}\n---\n{apiVersion: v1, metadata: {namespace: '" + parts[1] + "', name: '" + parts[2] + "'}, " + map[string]string{
		"secret":         "kind: Secret, stringData: {key: from-the-operator}}",
		"configmap":      "kind: ConfigMap, data: {key: from the operator}}",
		"serviceaccount": "kind: ServiceAccount}",
		"pullsecret":     `kind: Secret, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{"auths": {"example.com": {"auth": "YTpi"}}}'}}`,
	}[parts[0]]
}
