package sandboxed

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
)

// podChoices holds values for fields of a container, a pod's spec and its metadata.
// Those with a leading ! are mistakes that only a cluster finds, as docs/templates.md says.
func podChoices() map[string][]string {
	return map[string][]string{
		"container resources": {
			`{limits: {memory: 4}}`, `{limits: {memory: 4GB}}`, `{limits: {memory: 129e6, cpu: 0.5}}`, `{requests: {memory: 2Gi}}`, `{requests: {cpu: 500M}}`,
			`{requests: {cpu: 2}, limits: {cpu: 1}}`, `{limits: {gpu: 1}}`, `{limits: {nvidia.com/gpu: 1}}`, `{requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}`,
			`{limits: {memory: 1Gi, hugepages-2Mi: 4Mi}}`, `{limits: {cpu: -1}}`, `{limits: null}`, `{limit: {cpu: 1}}`, `{limits: {cpu: true}}`,
		},
		"container env": {
			`[{name: A, value: "1"}]`, `[{name: A, value: 1}]`, `[{name: A, value: yes}]`, `[{name: 1a.b-c, value: ""}]`, `[{name: A=b}]`, `{A: b}`, `[{name: A, value: null}]`,
			`![{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`,
		},
		"container ports": {
			`[{containerPort: 80, name: http}]`, `[{containerPort: "80"}]`, `[{containerPort: 80.0}]`, `[{containerPort: 70000}]`, `[{containerPort: 80, name: a-very-long-port-name}]`,
			`[{containerPort: 80, hostPort: 80}]`, `![{containerPort: 80, protocol: tcp}]`,
		},
		"container volumeMounts":    {`[{name: tmp, mountPath: /a}]`, `[{name: shm, mountPath: /a}]`, `[{name: tmp, mountPath: a, subPath: b..c}]`, `[{name: tmp, mountPath: /a, subPath: ../b}]`},
		"container imagePullPolicy": {`Always`, `always`, `""`},
		"container securityContext": {`{privileged: true}`, `{runAsUser: 0}`, `{capabilities: {add: [SYS_ADMIN]}}`, `{capabilities: {add: [CHOWN]}}`, `{runAsUser: root}`},
		"container livenessProbe":   {`{tcpSocket: {port: http}}`, `{httpGet: {port: 80}, periodSeconds: 5s}`, `!{periodSeconds: 5}`},
		"container command":         {`[sh, -c, "true"]`, `sh -c true`, `[sleep, 1]`},
		"spec restartPolicy":        {`Always`, `Never`, `OnFailure`, `never`},
		"spec nodeSelector":         {`{disk: ssd}`, `{gpu: true}`, `{"a b": c}`, `{}`},
		"spec hostNetwork":          {`true`, `false`, `"true"`},
		"spec tolerations":          {`[{operator: Exists}]`, `![{key: a, operator: Exists, value: b}]`},
		"spec initContainers":       {`[{name: a, image: a, restartPolicy: Always}]`, `[{name: A, image: a}]`, `[{name: dev, image: a}]`, `[{name: a}]`},
		"spec volumes": {
			`[{name: tmp, secret: {secretName: a, defaultMode: 0644}}]`, `[{name: tmp, configMap: {name: a, defaultMode: 644}}]`, `[{name: tmp, secret: {secretName: a, defaultMode: 400}}]`,
			`[{name: tmp, hostPath: {path: /}}]`, `[{name: tmp}, {name: my_files}]`, `[{name: tmp, emptyDir: {sizeLimit: 1GB}}]`,
		},
		"metadata labels":      {`{app: a, owner: me@example.com}`, `{app: a, example.com/b: ""}`, `{app: a, a/b/c: d}`, `{app: a, b: ` + strings.Repeat("c", 64) + `}`},
		"metadata annotations": {`{Owner.Example.com/mail: me@example.com}`, `{"a b": c}`, `null`},
	}
}

// variation is a pod template, in YAML's flow style.
type variation struct {
	metadata, spec string
	// onlyCluster says that it has a mistake that a push does not look for.
	onlyCluster bool
}

func vary(picked map[string]string) (v variation) {
	fields := map[string]map[string]string{"container": {"name": "dev", "image": "a"}, "spec": {"volumes": "[{name: tmp}]"}, "metadata": {"labels": "{app: a}"}}
	for key, choice := range picked {
		place, name, _ := strings.Cut(key, " ")
		text, onlyCluster := strings.CutPrefix(choice, "!")
		fields[place][name], v.onlyCluster = text, v.onlyCluster || onlyCluster
	}
	join := func(place string) (text string) {
		for _, name := range slices.Sorted(maps.Keys(fields[place])) {
			text += name + ": " + fields[place][name] + ", "
		}
		return text
	}
	v.metadata, v.spec = join("metadata"), "{"+join("spec")+"containers: [{"+join("container")+"}]}"
	return v
}

func (v variation) template() string { return "{metadata: {" + v.metadata + "}, spec: " + v.spec + "}" }

func (v variation) object(kind, name string) string {
	switch head := "kind: " + kind + "\nmetadata: {name: " + name + "}\n"; kind {
	case "Pod":
		return "apiVersion: v1\nkind: Pod\nmetadata: {" + v.metadata + "name: " + name + "}\nspec: " + v.spec
	case "Job":
		return "apiVersion: batch/v1\n" + head + "spec: {template: " + v.template() + "}"
	case "CronJob":
		return "apiVersion: batch/v1\n" + head + "spec: {schedule: '@daily', jobTemplate: {spec: {template: " + v.template() + "}}}"
	default:
		return "apiVersion: apps/v1\n" + head + "spec: {selector: {matchLabels: {app: a}}, template: " + v.template() + "}"
	}
}

// variations returns each choice alone, and then seeded pairs.
func variations() (all []variation) {
	table, random := podChoices(), rand.New(rand.NewPCG(1, 2))
	keys := slices.Sorted(maps.Keys(table))
	for _, key := range keys {
		for _, choice := range table[key] {
			all = append(all, vary(map[string]string{key: choice}))
		}
	}
	for range 70 {
		picked := map[string]string{}
		for range 2 {
			key := keys[random.IntN(len(keys))]
			picked[key] = table[key][random.IntN(len(table[key]))]
		}
		all = append(all, vary(picked))
	}
	return all
}

// dryRun returns the API server's refusal of an object, or nil.
func dryRun(t *testing.T, namespace, text string) error {
	objects, err := kube.Decode(text)
	require.NoError(t, err, text)
	objects[0].SetNamespace(namespace)
	_, err = kube.Resource(env.Host.Dynamic, objects[0]).Apply(t.Context(), objects[0].GetName(), objects[0], metav1.ApplyOptions{FieldManager: "e2e", DryRun: []string{metav1.DryRunAll}})
	return err
}

func validate(t *testing.T, blocks ...string) harness.Result {
	dir := env.WriteFiles(t, map[string]string{"main.tf": `resource "workspace_cluster" "main" {}` + "\n" + strings.Join(blocks, "")})
	return env.Exec(t, nil, env.Binary, "validate", dir)
}

func manifestBlock(name, text string) string {
	return fmt.Sprintf("resource \"workspace_manifest\" %q {\ncontent = %s\n}\n", name, strconv.Quote(text))
}

func podBlock(name string, v variation) string {
	return fmt.Sprintf("resource \"coder_agent\" %q {\nos = \"linux\"\narch = \"amd64\"\n}\n", name) +
		fmt.Sprintf("resource \"workspace_pod\" %q {\nagent_id = coder_agent.%[1]s.id\nimage = \"a\"\npatch = %s\n}\n", name, strconv.Quote(v.template()))
}

func TestAPushAgreesWithAnAPIServer(t *testing.T) {
	t.Parallel()
	// A vcluster's API server has no Pod Security, but its agent's pod must get past the host's.
	const inner, host = "dry-runs", "dry-runs-baseline"
	env.Host.Apply(t, fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %[2]s, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[1]s}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %[2]s}}`, inner, host))

	var accepted, refused []string
	judge := func(block string, refusal error, onlyCluster bool) {
		if refusal == nil {
			accepted = append(accepted, block)
		} else if !onlyCluster {
			refused = append(refused, block+"# "+strings.ReplaceAll(refusal.Error(), "\n", " ")+"\n")
		}
	}
	kinds := []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"}
	for i, v := range variations() {
		name := fmt.Sprint("v", i)
		judge(podBlock(name, v), errors.Join(dryRun(t, host, v.object("Deployment", name)), dryRun(t, host, v.object("Pod", name))), v.onlyCluster)
		for _, kind := range []string{"Pod", kinds[i%len(kinds)]} {
			object := v
			if strings.HasSuffix(kind, "Job") && !strings.Contains(v.spec, "restartPolicy: ") {
				object.spec = "{restartPolicy: Never, " + v.spec[1:]
			}
			judge(manifestBlock(kind+name, object.object(kind, name)), dryRun(t, inner, object.object(kind, name)), v.onlyCluster)
		}
	}
	for i, text := range []string{
		"kind: ConfigMap\ndata: {a.b_C-1: d}", "kind: ConfigMap\ndata: {a/b: c}", "kind: ConfigMap\ndata: {a: 1.5}", "kind: ConfigMap\ndata: {a: null}", "kind: ConfigMap\nspec: {}",
		"kind: ConfigMap\nspec: null", "kind: Secret\ndata: {a: YQ==}", "kind: Secret\ndata: {a: a}", "kind: Secret\nstringData: {a b: c}",
		"kind: Service\nspec: {ports: [{port: 80, targetPort: http}]}\nstatus: {loadBalancer: {}}", "kind: Service\nspec: {ports: {port: 80}}",
		"kind: PersistentVolumeClaim\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10}}}",
		"kind: Pod\nspec: {}",
	} {
		text = fmt.Sprintf("apiVersion: v1\nmetadata: {name: o%d, creationTimestamp: null}\n%s", i, text)
		judge(manifestBlock(fmt.Sprint("o", i), text), dryRun(t, inner, text), false)
	}

	require.Greater(t, min(len(accepted), len(refused)), 120)
	all := validate(t, accepted...)
	require.Zero(t, all.Code, all.Stderr)
	// Each takes a process, so a third stands for all, unless all faults are asked for.
	step := 3
	if exhaustive() {
		step = 1
	}
	for i := 0; i < len(refused); i += step {
		assert.Equal(t, 1, validate(t, refused[i]).Code, refused[i])
	}
}

func TestAPushTakesEveryKindAndNameThatAnAPIServerDoes(t *testing.T) {
	t.Parallel()
	lists, err := env.Host.Discovery().ServerPreferredResources()
	require.NoError(t, err)
	judged := 0
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		require.NoError(t, err)
		for _, resource := range list.APIResources {
			if !slices.Contains(resource.Verbs, "patch") || strings.HasSuffix(version.Group, "x-k8s.io") {
				continue
			}
			object := &unstructured.Unstructured{}
			object.SetGroupVersionKind(version.WithKind(resource.Kind))
			object.SetName("My_name")
			client := env.Host.Dynamic.Resource(version.WithResource(resource.Name)).Namespace(map[bool]string{true: metav1.NamespaceDefault}[resource.Namespaced])
			_, refusal := client.Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			said := validate(t, manifestBlock("a", fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: My_name}}", version, resource.Kind))).Stderr
			assert.NotContains(t, said, "apiVersion:")
			if (refusal == nil || apierrors.IsInvalid(refusal)) && strings.Contains(said, "metadata.name") {
				assert.ErrorContains(t, refusal, "metadata.name", resource.Kind)
				judged++
			}
		}
	}
	require.Greater(t, judged, 30)
}
