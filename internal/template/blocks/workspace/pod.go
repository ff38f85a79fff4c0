package workspace

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// maxPodName leaves room for the suffixes of the pod's Secret and binding.
const maxPodName = 40

// maxEnvValue keeps a variable under Linux's limit of 128 KiB for one.
const maxEnvValue = 120 << 10

func decodePod(b body, wanted *spec.Spec, agents map[string]agent) spec.Pod {
	agent, ok := agents[b.text("agent_id")]
	if !ok {
		b.invalid("agent_id", "This is not the id of an agent. Write agent_id = coder_agent.NAME.id.")
	} else if agent.os != "linux" {
		b.invalid("agent_id", `%s has os = %q, and a pod runs Linux. Set os = "linux".`, agent.address, agent.os)
	}
	pod := spec.Pod{
		Address:       b.instance.Address,
		AgentAddress:  agent.address,
		CoderURL:      agent.coderURL,
		Name:          cmp.Or(b.text("name"), podName(b.instance)),
		ContainerName: spec.AgentContainer,
		OwnAccount:    true,
		ClusterAdmin:  b.flag("cluster_admin"),
		Env:           podEnv(b, wanted.Cluster, agent),
		Arguments:     b.digests("image", "env", "requests", "limits", "mount", "patch"),
	}
	b.valid("name", pod.Name, validation.IsDNS1123Label(pod.Name))
	if len(pod.Name) > maxPodName {
		b.invalid("name", "%q is too long. Use at most %d characters.", pod.Name, maxPodName)
	}
	for _, other := range wanted.Pods {
		if other.Name == pod.Name {
			b.invalid("name", "%s is also named %q. Give each pod its own name.", other.Address, pod.Name)
		}
		if ok && other.AgentAddress == pod.AgentAddress {
			b.invalid("agent_id", "%s already runs %s. Give each pod its own coder_agent.", other.Address, agent.address)
		}
	}
	pod.SecretName = secretName(pod)

	pod.Template = podTemplate(b, wanted, pod, agent)
	if b.text("patch") != "" {
		applyPatch(b, &pod.Template)
	}
	placeAgent(&pod.Template, wanted.Cluster, agent.arch)
	return pod
}

// podName derives a Deployment's name from a block's address.
func podName(instance *eval.Instance) string {
	address := strings.NewReplacer(TypePod+".", "", "module.", "", "[0]", "").Replace(instance.Address)
	name := strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(address), "-"), "-")
	if name == "" || len(name) > maxPodName {
		return "pod-" + spec.Digest(instance.Address)
	}
	return name
}

func podEnv(b body, cluster spec.Cluster, agent agent) map[string]string {
	env := spec.Overlay(clusterEnv(cluster), b.textMap("env"))
	if token, ok := env[spec.TokenVariable]; ok && token != agent.token {
		b.invalid("env", "CODER_AGENT_TOKEN comes from agent_id. Remove it here.")
	}
	env[spec.TokenVariable] = agent.token
	for _, name := range slices.Sorted(maps.Keys(env)) {
		b.valid("env", name, validation.IsEnvVarName(name))
		if len(env[name]) > maxEnvValue || strings.ContainsRune(env[name], 0) {
			b.invalid("env", "%s holds a NUL or more than %d KiB, and no process can be given that. Deliver it as a file.", name, maxEnvValue>>10)
		}
	}
	return env
}

func podTemplate(b body, wanted *spec.Spec, pod spec.Pod, agent agent) corev1.PodTemplateSpec {
	container := corev1.Container{
		Name:      spec.AgentContainer,
		Image:     b.text("image"),
		Command:   []string{"sh", "-c", literal(prelude(wanted.Cluster) + agent.script)},
		Resources: podResources(b),
		// A crash's last words then reach the build log.
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if container.Image == "" || strings.ContainsAny(container.Image, " \t\r\n") {
		b.invalid("image", `%q is not an image. Write one such as "docker.io/codercom/enterprise-base:ubuntu".`, container.Image)
	}
	addEnv(&container, pod, wanted.Cluster.Proxy)
	var volumes []corev1.Volume
	for _, m := range b.blocks("mount") {
		mount := corev1.VolumeMount{Name: m.text("volume"), MountPath: m.text("path"), SubPath: m.text("sub_path"), ReadOnly: m.flag("read_only")}
		if _, ok := spec.FindVolume(wanted.Volumes, mount.Name); !ok {
			m.invalid("volume", "No volume is named %q. Write volume = workspace_volume.NAME.name.", mount.Name)
		}
		if !path.IsAbs(mount.MountPath) || slices.ContainsFunc(container.VolumeMounts, func(o corev1.VolumeMount) bool { return o.MountPath == mount.MountPath }) {
			m.invalid("path", "%q is relative or already mounted. Give each mount its own absolute path.", mount.MountPath)
		}
		container.VolumeMounts = append(container.VolumeMounts, mount)
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
			volumes = append(volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: mount.Name},
			}})
		}
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"kubectl.kubernetes.io/default-container": spec.AgentContainer}},
		Spec: corev1.PodSpec{
			ServiceAccountName:            pod.Name,
			Hostname:                      pod.Name,
			TerminationGracePeriodSeconds: new(int64(spec.ShutdownSeconds)),
			// Any user of the image can write a new volume, and a large one is not walked at each start.
			SecurityContext: &corev1.PodSecurityContext{FSGroup: new(int64(spec.VolumeGroup)), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch)},
			Containers:      []corev1.Container{container},
			Volumes:         volumes,
		},
	}
}

func podResources(b body) corev1.ResourceRequirements {
	resources := corev1.ResourceRequirements{Requests: b.quantities("requests"), Limits: b.quantities("limits")}
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		if request, limit := resources.Requests[name], resources.Limits[name]; !limit.IsZero() && request.Cmp(limit) > 0 {
			b.invalid("requests", "The request of %s %s is above its limit of %s. Lower the one or raise the other.", &request, name, &limit)
		}
	}
	return resources
}
