package transfer

import (
	"cmp"
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
)

// UsersIn returns a pod for each workload among some objects. For a StatefulSet it returns one
// for each ordinal that has one of the claims, whatever its replicas are now.
func UsersIn(objects []*kube.Object, claims []kube.Key) (users []*corev1.Pod) {
	for _, object := range objects {
		pods, ok := workload.Of(workload.Typed(object))
		if !ok {
			continue
		}
		byOrdinal := map[int][]corev1.Volume{}
		for _, template := range pods.Claims {
			for _, claim := range claims {
				rest, named := strings.CutPrefix(claim.Name, template.Name+"-"+object.GetName()+"-")
				if ordinal, err := strconv.Atoi(rest); named && err == nil && claim.Namespace == object.GetNamespace() {
					byOrdinal[ordinal] = append(byOrdinal[ordinal], corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
						PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
					}})
				}
			}
		}
		if len(byOrdinal) == 0 {
			byOrdinal[0] = nil
		}
		for _, own := range byOrdinal {
			user := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace()}, Spec: pods.Template.Spec}
			user.Spec.Volumes = slices.Concat(own, user.Spec.Volumes)
			users = append(users, user)
		}
	}
	return users
}

func uses(pod *corev1.Pod, mount Mount) bool {
	return pod.Namespace == mount.Claim.Namespace && workload.Mounts(&pod.Spec, mount.Claim.Name)
}

// groups returns the mounts of each pod of a transfer. Claims that one workload uses share a pod, so that the scheduler binds
// the new ones in one zone. A claim that several nodes can mount ties no others together.
func (s Site) groups(mounts []Mount) (groups [][]Mount) {
	together := func(a, b Mount) bool {
		return !slices.Contains(s.Shared, a.Claim) && !slices.Contains(s.Shared, b.Claim) &&
			slices.ContainsFunc(s.Users, func(pod *corev1.Pod) bool { return uses(pod, a) && uses(pod, b) })
	}
	for _, mount := range mounts {
		var joined []Mount
		groups = slices.DeleteFunc(groups, func(group []Mount) bool {
			joins := slices.ContainsFunc(group, func(other Mount) bool { return together(mount, other) })
			if joins {
				joined = append(joined, group...)
			}
			return joins
		})
		groups = append(groups, append(joined, mount))
	}
	return groups
}

// userOf returns a pod that uses one of the claims, and prefers one that runs. It returns nil if there is none.
func (s Site) userOf(mounts []Mount) (found *corev1.Pod) {
	for _, pod := range s.Users {
		if slices.ContainsFunc(mounts, func(mount Mount) bool { return uses(pod, mount) }) && (found == nil || rank(pod, mounts) > rank(found, mounts)) {
			found = pod
		}
	}
	return found
}

// rank is highest for a pod that keeps a claim mounted during the transfer.
func rank(pod *corev1.Pod, mounts []Mount) int {
	switch {
	case pod.Status.Phase != corev1.PodRunning:
		return 0
	case pod.Spec.NodeName != nodeOf(mounts):
		return 1
	}
	return 2
}

// nodeOf returns the node on which another pod has one of the claims, or "".
func nodeOf(mounts []Mount) (node string) {
	for _, mount := range mounts {
		node = cmp.Or(node, mount.Node)
	}
	return node
}

// place lets a pod run where the workload of its claims does.
func (s Site) place(pod *corev1.PodSpec, mounts []Mount) {
	like := s.Like
	if user := s.userOf(mounts); user != nil {
		like = user.Spec
	}
	pod.Tolerations = like.Tolerations
	if node := nodeOf(mounts); node != "" {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
				{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}}},
		}}}
		return
	}
	if pod.NodeSelector = like.NodeSelector; like.Affinity != nil && like.Affinity.NodeAffinity != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: like.Affinity.NodeAffinity}
	}
}

// selinuxContext matches a process's context, such as system_u:system_r:container_t:s0:c1,c2, and captures its level.
var selinuxContext = regexp.MustCompile(`^\w+:\w+:\w+:(s\d+(?:-s\d+)?:c[\dc.,]+)[\x00\n]*$`)

// labelTimeout bounds the question for a container's SELinux label.
const labelTimeout = 15 * time.Second

// selinuxLevel returns that of the pod which has the claims, or "". Under SELinux each pod gets a random level unless it names
// one, and the runtime relabels a volume for each pod that mounts it. A transfer with its own level would lock that pod out.
func (s Site) selinuxLevel(ctx context.Context, mounts []Mount, exec func(context.Context, kube.Command) error) string {
	user := s.userOf(mounts)
	if user == nil {
		return ""
	}
	for _, container := range user.Spec.Containers {
		if !mountsAny(user, container, mounts) {
			continue
		}
		if own := container.SecurityContext; own != nil && own.SELinuxOptions != nil && own.SELinuxOptions.Level != "" {
			return own.SELinuxOptions.Level
		}
		if all := user.Spec.SecurityContext; all != nil && all.SELinuxOptions != nil && all.SELinuxOptions.Level != "" {
			return all.SELinuxOptions.Level
		}
		if nodeOf(mounts) == "" {
			return "" // The workload is paused, and its next pod relabels the volume again.
		}
		ctx, cancel := context.WithTimeout(ctx, labelTimeout)
		var label strings.Builder
		// This fails on a node that labels no processes.
		_ = exec(ctx, kube.Command{
			Pod: kube.Pods.Key(user.Namespace, user.Name), Container: container.Name, Args: []string{"cat", "/proc/self/attr/current"}, Stdout: &label, Stderr: io.Discard,
		})
		cancel()
		if found := selinuxContext.FindStringSubmatch(label.String()); found != nil {
			return found[1]
		}
	}
	return ""
}

func mountsAny(pod *corev1.Pod, container corev1.Container, mounts []Mount) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mounted corev1.VolumeMount) bool {
		return slices.ContainsFunc(mounts, func(mount Mount) bool { return claimOf(pod, mounted) == mount.Claim })
	})
}

// claimOf returns the zero key for a volume that is no claim.
func claimOf(pod *corev1.Pod, mounted corev1.VolumeMount) kube.Key {
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == mounted.Name && volume.PersistentVolumeClaim != nil {
			return kube.Claims.Key(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return kube.Key{}
}
