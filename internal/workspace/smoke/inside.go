package smoke

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lifecycle"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A script is a step that runs in the test's pod, and must come to succeed.
type script struct {
	name, text     string
	args           []string
	found, failure string
}

const (
	connects = `busybox nc -w 3 "$1" "$2" -e busybox true`
	// scriptPatience is how long DNS and a network plugin may take to learn of a new pod.
	scriptPatience = 30 * time.Second
)

// scripts returns the steps in their order. hostAPI is the cluster IP of the management cluster's API server, if that is known.
func (t Test) scripts(hostAPI string) []script {
	all := []script{{
		"volume", "echo kept >/smoke/file && busybox sync && busybox grep -q kept /smoke/file", nil,
		"a file was written and read", "the pod cannot write to its volume. Choose a StorageClass that honours fsGroup, with --storage-class",
	}, {
		"API server", `set -- "$KUBERNETES_SERVICE_HOST" 443; ` + connects, nil,
		"the pod reaches its cluster's API server", "the pod does not reach its cluster's API server. Look for a policy that closes the way between the pods of one namespace",
	}, {
		"DNS", connects, []string{"kubernetes.default.svc", "443"},
		"the pod resolves the names of its cluster", "the pod cannot resolve kubernetes.default.svc. Look for a policy that closes port 1053 between the pods of one namespace",
	}}
	if t.Coder != nil {
		all = append(all, script{
			"way to Coder", connects, []string{t.Coder.Hostname(), cmp.Or(t.Coder.Port(), map[string]string{"http": "80"}[t.Coder.Scheme], "443")},
			"the pod reaches " + t.Coder.Host, "the pod does not reach " + t.Coder.Host + ", and so no agent would connect. " +
				"If Coder or its ingress controller runs in this cluster, add its namespace to --coder-namespaces, and otherwise add its address to the template's allow_cidrs",
		})
	}
	if hostAPI != "" && t.Spec.Cluster.Isolation.NetworkPolicy {
		all = append(all, script{
			"policies", "! " + connects, []string{hostAPI, "443"},
			"the pod does not reach the management cluster's API server", "the pod reaches the management cluster's API server, so its NetworkPolicies do not hold. " +
				"Switch their enforcement on. If that server has a public address, add the address to the template's deny_cidrs",
		})
	}
	return all
}

// lookInside notes each step, until one fails.
func (t Test) lookInside(ctx context.Context, w *lifecycle.Workspace, wanted *spec.Spec, note func(name, found string, err error) bool) {
	inner, err := w.Connect(ctx)
	if err != nil {
		note("connection", "", err)
		return
	}
	defer inner.Close()
	namespace := w.Build.Resolve(wanted.Pods[0].Namespace)
	if !note("images", fmt.Sprintf("a node has also pulled %s", strings.Join(t.Images, ", ")), t.pull(ctx, w, inner.Client, namespace)) {
		return
	}
	pods, err := kube.ListKeys(ctx, inner.Client, kube.Pods.Key(namespace, ""), spec.LabelPod+"="+name)
	if err != nil || len(pods) == 0 {
		note("pod", "", cmp.Or(err, errors.New("the test's pod has gone. Look for what evicts pods")))
		return
	}
	var hostAPI string
	// Without the right to read it, the doctor's check of the network warns.
	if service, _ := kube.Get[corev1.Service](ctx, w.Client, kube.Services.Key(metav1.NamespaceDefault, "kubernetes")); service != nil {
		hostAPI = service.Spec.ClusterIP
	}
	for _, s := range t.scripts(hostAPI) {
		if !note(s.name, s.found, s.run(ctx, inner.Client, pods[0])) {
			return
		}
	}
}

func (s script) run(ctx context.Context, inner *kube.Client, pod kube.Key) error {
	for began := time.Now(); ; {
		var output strings.Builder
		err := inner.Exec(ctx, kube.Command{Pod: pod, Container: name, Args: append([]string{"busybox", "sh", "-c", s.text, "sh"}, s.args...), Stdout: &output, Stderr: &output})
		if err == nil {
			return nil
		}
		if time.Since(began) > scriptPatience {
			if _, ran := errors.AsType[*kube.ExitError](err); !ran {
				return fmt.Errorf("%w. Snapshots and `kubectl exec` need the management cluster's API server to reach the kubelets", err)
			}
			return errors.New(strings.TrimSpace(s.failure + ". " + output.String()))
		}
		if err := kube.Pause(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (t Test) pull(ctx context.Context, w *lifecycle.Workspace, inner *kube.Client, namespace string) error {
	if len(t.Images) == 0 {
		return nil
	}
	puller := kube.FromTyped("v1", "Pod", t.puller(namespace))
	if _, err := kube.Put(ctx, inner, puller); err != nil {
		return await.Explain(err)
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, inner, kube.KeyOf(puller), "")
	events := kube.Watch[corev1.Event](watcher, inner, kube.Events.Key(namespace, ""), "")
	return await.Until(ctx, w.Report, watcher, "the template's images", func() (await.Progress, error) {
		pod := pods.Get(puller.GetName())
		if pod == nil {
			return await.Progress{}, nil
		}
		return pullProgress(pod, events.All()), nil
	})
}

// pullProgress takes an image for pulled once its container has failed to start.
func pullProgress(pod *corev1.Pod, events []*corev1.Event) await.Progress {
	waiting := pod.DeepCopy()
	waiting.Status.ContainerStatuses = slices.DeleteFunc(waiting.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		state := status.State.Waiting
		return state == nil || slices.Contains([]string{"RunContainerError", "CreateContainerError", "CreateContainerConfigError"}, state.Reason)
	})
	if len(pod.Status.ContainerStatuses) == len(pod.Spec.Containers) && len(waiting.Status.ContainerStatuses) == 0 {
		return await.Progress{Done: true}
	}
	return await.Progress{Troubles: await.PodTroubles(waiting, events, "`provisionerd images` lists what a template pulls. Copy that into a registry that the nodes reach, and name it in the template.")}
}
