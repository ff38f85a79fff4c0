package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	mountTimeout  = 10 * time.Minute
	resumeTimeout = 2 * time.Minute
	// pausePatience is how long a paused workload may keep a pod that is not ending.
	pausePatience = time.Minute
)

// pause keeps workloads from some claims.
type pause struct {
	Cluster
	claims []kube.Key
	// readOnly says that the claims are only read, so that other readers may go on.
	readOnly bool

	stops []stop
	// occupied says that a pod is in the way, which may be one that is ending already.
	occupied bool
	// open holds the node of each claim that a pod keeps mounted: an agent, or a reader.
	open map[kube.Key]string
	// stored and endHeartbeat are set once the stops are stored.
	stored       types.UID
	endHeartbeat func()
}

// mounted returns those of the claims that a pod mounts, and whether it can write to any.
func (p *pause) mounted(namespace string, pod corev1.PodSpec) (claims []kube.Key, writes bool) {
	for _, volume := range pod.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil || !slices.Contains(p.claims, kube.Claims.Key(namespace, source.ClaimName)) {
			continue
		}
		claims = append(claims, kube.Claims.Key(namespace, source.ClaimName))
		writes = writes || !source.ReadOnly && slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name && !m.ReadOnly })
		})
	}
	return claims, writes
}

// mustEnd says whether a pod is in the way.
func (p *pause) mustEnd(pod *corev1.Pod) bool {
	return p.isInTheWay(pod.Namespace, pod.Spec) && !kube.HasEnded(pod) && pod.Labels[spec.LabelPod] == "" && pod.Labels[transfer.Label] == ""
}

func (p *pause) isInTheWay(namespace string, pod corev1.PodSpec) bool {
	claims, writes := p.mounted(namespace, pod)
	return len(claims) > 0 && (writes || !p.readOnly)
}

// plan finds the workloads to pause, and changes nothing.
func (p *pause) plan(ctx context.Context) error {
	p.open = map[kube.Key]string{}
	if len(p.claims) == 0 {
		return nil
	}
	all, err := p.listKinds(ctx, kube.Pods, kube.Claims, kube.Deployments, kube.StatefulSets, kube.DaemonSets, kube.Jobs, cronJobs)
	if err != nil {
		return err
	}
	known := byKey(all)
	for _, object := range all {
		switch pod, isPod := workload.Typed(object).(*corev1.Pod); {
		case !isPod:
			if p.wouldMount(object) {
				p.add(object)
			}
		case pod.Labels[transfer.Label] != "" || kube.HasEnded(pod):
		case p.mustEnd(pod):
			p.occupied = true
			err = cmp.Or(checkKeepsClaims(pod, all), p.planFor(ctx, pod, known))
		default:
			err = p.planBeside(pod, known)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// podSpecs returns the pods that an object runs, or would run. Those of a StatefulSet have their own claims among their volumes.
func podSpecs(object *kube.Object) (specs []corev1.PodSpec) {
	typed := workload.Typed(object)
	pods, ok := workload.Of(typed)
	if !ok || pods.Count == 0 || hasFinished(object) {
		return nil
	}
	set, ok := typed.(*appsv1.StatefulSet)
	if !ok {
		return []corev1.PodSpec{pods.Template.Spec}
	}
	for ordinal, end := ordinals(set); ordinal < end; ordinal++ {
		pod := pods.Template.Spec.DeepCopy()
		for _, claim := range pods.Claims {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fmt.Sprintf("%s-%s-%d", claim.Name, set.Name, ordinal)},
			}})
		}
		specs = append(specs, *pod)
	}
	return specs
}

// wouldMount says that a workload's next pod is in the way. It may have none at the moment, as right after it was resumed.
func (p *pause) wouldMount(object *kube.Object) bool {
	return object.GetLabels()[spec.LabelPod] == "" && slices.ContainsFunc(podSpecs(object), func(pod corev1.PodSpec) bool {
		return p.isInTheWay(object.GetNamespace(), pod)
	})
}

// add pauses a workload too, and says whether its kind can be paused.
func (p *pause) add(object *kube.Object) bool {
	found, ok := stopOf(object)
	if len(found.Pause) > 0 && !slices.ContainsFunc(p.stops, func(other stop) bool { return other.Ref == found.Ref }) {
		p.stops = append(p.stops, found)
	}
	return ok
}

// planBeside notes where a pod that goes on has its claims.
func (p *pause) planBeside(pod *corev1.Pod, known map[kube.Key]*kube.Object) error {
	claims, _ := p.mounted(pod.Namespace, pod.Spec)
	for _, key := range claims {
		claim, err := kube.As[corev1.PersistentVolumeClaim](known[key])
		if err != nil {
			return err
		}
		if claim != nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			return fmt.Errorf("%s allows one pod, and %s has it; choose the other claims with --claim", key, kube.Describe("Pod", pod))
		}
		p.open[key] = pod.Spec.NodeName
	}
	return nil
}

// checkKeepsClaims refuses to end a pod that the garbage collector would take a claim along with.
// An ephemeral volume is scratch space, which no pod expects to find again.
func checkKeepsClaims(pod *corev1.Pod, all []*kube.Object) error {
	for _, claim := range all {
		owned := is(claim, kube.Claims) && slices.ContainsFunc(claim.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == pod.UID })
		if owned && pod.DeletionTimestamp == nil && !isEphemeral(claim, pod) {
			return fmt.Errorf("%s cannot be paused, since it owns %s, which would be deleted with it; choose the claims that it does not use with --claim",
				kube.Describe("Pod", pod), kube.KeyOf(claim))
		}
	}
	return nil
}

func isEphemeral(claim *kube.Object, pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.Ephemeral != nil && ephemeral.VolumeClaimName(pod, &volume) == claim.GetName()
	})
}

func (p *pause) planFor(ctx context.Context, pod *corev1.Pod, known map[kube.Key]*kube.Object) (err error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil && pod.DeletionTimestamp == nil {
		again := portable(known[kube.Pods.Key(pod.Namespace, pod.Name)])
		again.SetUID("")
		p.stops = append(p.stops, stop{Ref: spec.RefTo("", again), Pod: again})
	}
	for owner != nil {
		key := kube.KindOf(owner.APIVersion, owner.Kind).Key(pod.Namespace, owner.Name)
		if known[key] == nil {
			if known[key], err = p.Client.Get(ctx, key); err != nil || known[key] == nil {
				return err
			}
		}
		if owner = metav1.GetControllerOf(known[key]); owner != nil && owner.Kind == kube.Deployments.Name() {
			continue
		}
		if !p.add(known[key]) {
			return fmt.Errorf("%s uses a claim and cannot be paused; stop it yourself, or choose the other claims with --claim", key)
		}
		break
	}
	return nil
}

func (c Cluster) patchSpec(ctx context.Context, key kube.Key, change fields) error {
	_, err := c.Client.Patch(ctx, key, &kube.Object{Object: fields{"spec": change}}, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err)
}

// begin pauses the workloads, and waits until their pods have ended.
func (p *pause) begin(ctx context.Context) (err error) {
	if len(p.stops) == 0 && !p.occupied {
		return nil
	}
	for _, stop := range p.stops {
		p.Report.Infof("Pausing %s", stop.key())
		if stop.Pod != nil {
			err = p.Client.Delete(ctx, stop.key(), metav1.DeleteOptions{})
		} else {
			err = p.patchSpec(ctx, stop.key(), stop.Pause)
		}
		if err != nil {
			return err
		}
	}
	watcher := kube.NewWatcher(ctx)
	defer watcher.Stop()
	pods := kube.Watch[corev1.Pod](watcher, p.Client, kube.Pods.Key(p.scope(), ""), "")
	return await.Until(ctx, p.Report, watcher, "the paused workloads' pods to end", func() (await.Progress, error) {
		now := await.Progress{Done: true}
		for _, pod := range pods.All() {
			if now.Done = now.Done && !p.mustEnd(pod); p.mustEnd(pod) && pod.DeletionTimestamp == nil {
				now.Troubles = append(now.Troubles, restarted(pod))
			}
		}
		return now, nil
	})
}

func restarted(pod *corev1.Pod) await.Trouble {
	return await.NewTrouble(report.Blocked, kube.Describe("Pod", pod), "it uses a claim although its workload was paused",
		"If an operator manages that workload, scale the operator to zero first.", pausePatience)
}

// checkStillPaused fails if a pod has come to use the claims meanwhile.
func (p *pause) checkStillPaused(ctx context.Context) error {
	if len(p.claims) == 0 {
		return nil
	}
	pods, err := kube.List[corev1.Pod](ctx, p.Client, kube.Pods.Key(p.scope(), ""), "")
	if i := slices.IndexFunc(pods, p.mustEnd); i >= 0 {
		return new(restarted(pods[i]).Failure)
	}
	return err
}
