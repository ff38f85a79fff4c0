package workspace

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// carrier is a container that may run an agent.
type carrier struct {
	object    *object
	container int
	agent     agent
	// weight is higher the more the container has of the agent.
	weight int
}

// addAgents makes an agent's pod of each workload that carries one. Where several carry the
// same agent, as a helper with its token does, the one that has most of it runs it.
func (a *adopter) addAgents(agents map[string]agent) {
	ordered := slices.SortedFunc(maps.Values(agents), func(x, y agent) int { return cmp.Compare(x.address, y.address) })
	var carriers []carrier
	for _, o := range a.objects {
		pods, ok := workload.Of(o.typed)
		if !ok || pods.Count == 0 || o.Object.GetKind() == "CronJob" {
			continue
		}
		for i := range pods.Template.Spec.Containers {
			for _, agent := range ordered {
				if weight := a.weigh(o, pods.Template.Spec, i, agent, ordered); weight > 0 {
					carriers = append(carriers, carrier{o, i, agent, weight})
				}
			}
		}
	}
	slices.SortStableFunc(carriers, func(x, y carrier) int { return y.weight - x.weight })
	for _, c := range carriers {
		if !c.object.taken && !slices.ContainsFunc(a.wanted.Pods, func(pod spec.Pod) bool { return pod.AgentAddress == c.agent.address }) {
			c.object.taken = true
			a.wanted.Pods = append(a.wanted.Pods, a.agentPod(c))
		}
	}
}

// weigh returns 0 for a container that does not carry an agent.
func (a *adopter) weigh(o *object, pod corev1.PodSpec, index int, wanted agent, all []agent) int {
	container := pod.Containers[index]
	own := slices.Concat(container.Command, container.Args)
	for _, variable := range container.Env {
		own = append(own, variable.Value)
	}
	mounted := a.mountedTexts(o.Object.GetNamespace(), pod, container)
	// find is 2 for text that the container has itself, and 1 for text in a Secret or ConfigMap that it uses.
	find := func(text string) int {
		for i, texts := range [][]string{own, mounted} {
			if text != "" && slices.ContainsFunc(texts, func(held string) bool { return strings.Contains(held, text) }) {
				return 2 - i
			}
		}
		return 0
	}
	token, script := find(wanted.token), find(strings.TrimSpace(wanted.script))
	// Agents share their script, so it tells which is meant only where no token does.
	if token == 0 && (!o.instance.Block.Needs()[wanted.block] || slices.ContainsFunc(all, func(other agent) bool { return find(other.token) > 0 })) {
		return 0
	}
	// A Job with the token alone does some work in the agent's name, and ends.
	if script == 0 && o.Object.GetKind() == kube.Jobs.Name() {
		return 0
	}
	return 3*script + token
}

// mountedTexts returns the entries of the template's Secrets and ConfigMaps that a container uses.
func (a *adopter) mountedTexts(namespace string, pod corev1.PodSpec, container corev1.Container) (texts []string) {
	volumes := slices.DeleteFunc(slices.Clone(pod.Volumes), func(volume corev1.Volume) bool {
		return !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
	})
	for _, ref := range workload.References(&corev1.PodSpec{Containers: []corev1.Container{container}, Volumes: volumes}) {
		used := a.find(ref.Kind, namespace, ref.Name)
		if used == nil {
			continue
		}
		switch typed := workload.Typed(used.Object).(type) {
		case *corev1.ConfigMap:
			texts = slices.AppendSeq(texts, maps.Values(typed.Data))
		case *corev1.Secret:
			texts = slices.AppendSeq(texts, maps.Values(typed.StringData))
			for _, value := range typed.Data {
				texts = append(texts, string(value))
			}
		}
	}
	return texts
}

// find returns an object of the core group, or nil.
func (a *adopter) find(kind, namespace, name string) *object {
	for _, o := range a.objects {
		if kube.KeyOf(o.Object) == kube.KindOf("v1", kind).Key(namespace, name) {
			return o
		}
	}
	return nil
}

// agentPod keeps the workload's pod as it is written, and adds what a workspace_pod gets. Whatever its
// kind, it runs under a Deployment: only that can be replaced whole, outlives a sleep and recovers from a bad image.
func (a *adopter) agentPod(c carrier) spec.Pod {
	o, cluster := c.object, a.wanted.Cluster
	pods, _ := workload.Of(o.typed)
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pods.Template.Labels, Annotations: pods.Template.Annotations}, Spec: *pods.Template.Spec.DeepCopy(),
	}
	container := &template.Spec.Containers[c.container]
	pod := spec.Pod{
		Address: o.instance.Address, AgentAddress: c.agent.address, CoderURL: c.agent.coderURL,
		Namespace: a.layout.Abbreviate(o.Object.GetNamespace()), Name: o.Object.GetName(), ContainerName: container.Name,
		Written:   &metav1.ObjectMeta{Labels: o.Object.GetLabels(), Annotations: o.Object.GetAnnotations()},
		Arguments: map[string]string{"metadata": spec.Digest(o.Object.Object["metadata"]), "spec": spec.Digest(o.Object.Object["spec"])},
		Env:       clusterEnv(cluster),
	}
	a.checkAgentPod(o, pod, pods)
	for _, variable := range container.Env {
		delete(pod.Env, variable.Name)
	}
	pod.Env[spec.TokenVariable] = c.agent.token
	pod.SecretName = secretName(pod)
	addEnv(container, pod, cluster.Proxy)
	if !addPrelude(container, c.agent.script, prelude(cluster)) && cluster.CACertificates != "" {
		o.warn("", "Certificates are not installed", `The container does not end in ["sh", "-c", init_script], so it gets ca_certificates only in the variable WORKSPACE_CA_CERTIFICATES.`)
	}
	// A crash's last words then reach the build log.
	container.TerminationMessagePolicy = cmp.Or(container.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)

	if cmp.Or(template.Spec.ServiceAccountName, "default") == "default" {
		template.Spec.ServiceAccountName, pod.OwnAccount = pod.Name, a.find(kube.ServiceAccounts.Name(), o.Object.GetNamespace(), pod.Name) == nil
	}
	pod.ClusterAdmin = ptr.Deref(template.Spec.AutomountServiceAccountToken, true) && pod.Written.Annotations[spec.AnnotationClusterAdmin] != "false"
	template.Spec.RestartPolicy, template.Spec.ActiveDeadlineSeconds = corev1.RestartPolicyAlways, nil
	a.keepIdentity(o, &template.Spec)
	a.needRuntimeClass(template.Spec)
	placeAgent(&template, cluster, c.agent.arch)
	pod.Template = template
	return pod
}

func (a *adopter) checkAgentPod(o *object, pod spec.Pod, pods workload.Pods) {
	if problems := validation.IsDNS1123Subdomain(pod.Name); len(problems) > 0 {
		o.fail(o.at("metadata.name"), "Invalid name", "Kubernetes does not accept %q: %s.", pod.Name, problems[0])
	}
	for _, other := range a.wanted.Pods {
		if other.Namespace == pod.Namespace && other.Name == pod.Name {
			o.fail(o.at("metadata.name"), "Invalid name", "%s is also named %q. Give each agent's pod its own name.", other.Address, pod.Name)
		}
	}
	if pods.Count > 1 {
		o.warn(o.at("spec.replicas"), "One agent at a time", "An agent runs in one pod, so the other replicas are left out.")
	}
	if pods.Template.Spec.ActiveDeadlineSeconds != nil {
		o.warn("", "No deadline for an agent", "An agent's pod runs until the workspace stops, so active_deadline_seconds is left out. Use Coder's autostop.")
	}
}

// keepIdentity gives the pod the host name and the claims that its own kind would.
func (a *adopter) keepIdentity(o *object, pod *corev1.PodSpec) {
	hostname := func(name string) string {
		if name = strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-."); len(validation.IsDNS1123Label(name)) > 0 {
			return ""
		}
		return name
	}
	switch typed := o.typed.(type) {
	case *corev1.Pod:
		pod.Hostname = cmp.Or(pod.Hostname, hostname(typed.Name))
	case *appsv1.StatefulSet:
		first := typed.Name + "-0"
		pod.Hostname, pod.Subdomain = hostname(first), typed.Spec.ServiceName
		for i, written := range typed.Spec.VolumeClaimTemplates {
			claim := written.DeepCopy()
			claim.Namespace, claim.Name = typed.Namespace, written.Name+"-"+first
			a.addVolume(o, fmt.Sprintf("spec.volumeClaimTemplates[%d].", i), claim, nil)
			pod.Volumes = append(slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == written.Name }), corev1.Volume{
				Name: written.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
			})
		}
	}
}

// addPrelude puts lines before the agent's script, where a shell's command ends in that script. It says whether it could.
func addPrelude(container *corev1.Container, script, prelude string) bool {
	words := slices.Concat(container.Command, container.Args)
	if len(words) != 3 || !slices.Contains([]string{"sh", "bash", "dash", "ash"}, path.Base(words[0])) || !strings.HasSuffix(words[1], "c") {
		return false
	}
	before, found := strings.CutSuffix(strings.TrimSpace(words[2]), strings.TrimSpace(script))
	if line := before[strings.LastIndexByte(before, '\n')+1:]; !found || strings.TrimSpace(line) != "" {
		return false
	}
	command := &container.Command
	if len(container.Args) > 0 {
		command = &container.Args
	}
	at := strings.LastIndex(words[2], strings.TrimSpace(script))
	(*command)[len(*command)-1] = words[2][:at] + literal(prelude) + words[2][at:]
	return true
}
