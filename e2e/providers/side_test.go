package providers

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/coder/v2/codersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/e2e/internal/coder"
	"github.com/coder-vcluster/provisionerd/e2e/internal/coderd"
	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
)

// side is one provisioner, with a Coder and a real API server of its own.
type side struct {
	env       *harness.Env
	server    *kube.ControlPlane
	cluster   *harness.Cluster
	template  *harness.Template
	workspace *harness.Workspace
}

// outcome is what a build left, with the values that differ from run to run replaced.
type outcome struct {
	Refusal   string
	Resources []any
	Objects   objects
}

// objects holds JSON by "KIND NAMESPACE/NAME".
type objects map[string]map[string]any

func newSide(t *testing.T) *side {
	server, err := env.Sandbox.StartPretending(t.Context(), "side-"+strings.ToLower(rand.Text()[:8]))
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return &side{server: server, cluster: harness.ClusterAt(t, server.Config)}
}

func (s *side) startDaemon(t *testing.T, shared []string) {
	s.env = env.WithOwnCoder(t, coderd.Options{})
	s.env.StartDaemon(t, harness.DaemonOptions{Env: map[string]string{"KUBECONFIG": env.Sandbox.Host.Kubeconfig, "PROVISIONERD_SHARED_OBJECTS": strings.Join(shared, ",")}})
}

func (s *side) startTerraform(t *testing.T, r referee) {
	kubeconfig, err := os.ReadFile(s.server.Kubeconfig)
	require.NoError(t, err)
	s.env = env.WithOwnCoder(t, coderd.Options{})
	s.env.StartBuiltIn(t, harness.Terraform(t), map[string]string{
		"TF_CLI_CONFIG_FILE": r.cliConfig, "CHECKPOINT_DISABLE": "1", "KUBE_CONFIG_PATH": s.server.Kubeconfig, "KUBECONFIG": s.server.Kubeconfig,
		"HOME": env.WriteFiles(t, map[string]string{".kube/config": string(kubeconfig)}),
	})
}

func (s *side) push(t *testing.T, source harness.Source) coder.Report {
	s.template = s.env.TryPush(t, source)
	return s.template.Import
}

func (s *side) create(t *testing.T, imported coder.Report) outcome {
	if imported.Status != codersdk.ProvisionerJobSucceeded {
		return refusal(imported)
	}
	var answers []harness.Option
	for _, parameter := range imported.Completed.GetTemplateImport().GetRichParameters() {
		switch {
		case !parameter.GetRequired():
		case len(parameter.GetOptions()) > 0:
			answers = append(answers, harness.Parameter(parameter.GetName(), parameter.GetOptions()[0].GetValue()))
		default:
			answers = append(answers, harness.Parameter(parameter.GetName(), answerFor(parameter.GetType())))
		}
	}
	s.workspace = s.template.Workspace(t)
	s.workspace.Name = "compared"
	created := s.outcome(t, s.workspace.Begin(t, harness.Start, answers...).Wait(t))
	created.Resources = append(created.Resources, s.resources(t, imported.Completed.GetTemplateImport().GetStartResources())...)
	return created
}

func (s *side) stop(t *testing.T) outcome { return s.outcome(t, s.workspace.Stop(t)) }

func (s *side) outcome(t *testing.T, built coder.Report) outcome {
	if built.Status != codersdk.ProvisionerJobSucceeded {
		return refusal(built)
	}
	return outcome{Resources: s.resources(t, built.Completed.GetWorkspaceBuild().GetResources()), Objects: s.objects(t)}
}

func (s *side) resources(t *testing.T, all []*sdkproto.Resource) (resources []any) {
	for _, resource := range all {
		if resource.GetType() == "workspace_cluster" {
			continue
		}
		for _, agent := range resource.GetAgents() {
			for _, app := range agent.GetApps() {
				app.Id = "" // Coder's provisioner makes one up for a plan.
			}
		}
		resources = append(resources, steady[any](t, s, resource))
	}
	return resources
}

// generated matches a UUID, and the tokens and keys that the stand-in for Coder makes for a build.
var generated = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[A-Z2-7]{26}\b`)

// encoded matches what may be base64, in which modules hand Coder's address to their scripts.
var encoded = regexp.MustCompile(`[A-Za-z0-9+/]{24,}={0,2}`)

// steady returns a value as JSON, without the ids and the addresses that differ between the sides.
func steady[T any](t *testing.T, s *side, value any) (result T) {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	_, host, _ := strings.Cut(s.env.URL, "://")
	addresses := strings.NewReplacer(host, "CODER", s.template.Name, "TEMPLATE")
	plain := encoded.ReplaceAllStringFunc(addresses.Replace(string(text)), func(word string) string {
		if decoded, err := base64.StdEncoding.DecodeString(word); err == nil && strings.Contains(string(decoded), host) {
			return base64.StdEncoding.EncodeToString([]byte(addresses.Replace(string(decoded))))
		}
		return word
	})
	require.NoError(t, json.Unmarshal([]byte(generated.ReplaceAllString(plain, "GENERATED")), &result))
	return result
}

// objects reads every object that a provisioner, and no controller, has written.
func (s *side) objects(t *testing.T) objects {
	_, served, err := s.cluster.Discovery().ServerGroupsAndResources()
	require.NoError(t, err)
	found := objects{}
	for _, list := range served {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		require.NoError(t, err)
		for _, resource := range list.APIResources {
			if !slices.Contains(resource.Verbs, "watch") || version.Group == "admissionregistration.k8s.io" {
				continue
			}
			items, err := s.cluster.Dynamic.Resource(version.WithResource(resource.Name)).List(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			for _, item := range items.Items {
				if item.GetDeletionTimestamp() != nil || !slices.ContainsFunc(item.GetManagedFields(), isProvisioners) {
					continue
				}
				if data, ok := item.Object["data"].(map[string]any); ok && item.GetKind() == "Secret" {
					for key, value := range data {
						decoded, _ := base64.StdEncoding.DecodeString(value.(string))
						data[key] = string(decoded)
					}
				}
				found[steady[string](t, s, item.GetKind()+" "+item.GetNamespace()+"/"+item.GetName())] = steady[map[string]any](t, s, item.Object)
			}
		}
	}
	return found
}

func isProvisioners(entry metav1.ManagedFieldsEntry) bool {
	manager := strings.ToLower(entry.Manager)
	return manager == "provisionerd" || manager == "hashicorp" || strings.HasPrefix(manager, "terraform")
}

// namespaces says of each namespace whether the template has declared it.
func (s *side) namespaces(t *testing.T) map[string]bool {
	all, err := s.cluster.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	declared := map[string]bool{}
	for _, namespace := range all.Items {
		declared[namespace.Name] = namespace.Name != "coder" && namespace.Annotations["provisionerd/build"] != ""
	}
	return declared
}

// refusal is the outcome of a job that failed.
func refusal(job coder.Report) outcome {
	return outcome{Refusal: strings.TrimPrefix(job.Told(), job.Log())}
}
