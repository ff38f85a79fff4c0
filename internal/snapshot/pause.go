package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/await"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/spec"
	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

const (
	mountTimeout  = 10 * time.Minute
	resumeTimeout = 2 * time.Minute
	// pausePatience is how long a paused workload may keep a pod that is not ending.
	pausePatience = time.Minute
)

// fields is a JSON merge patch of an object's spec.
type fields = map[string]any

// stop is how one workload is paused and resumed.
type stop struct {
	Ref    spec.Ref `json:"ref"`
	Pause  fields   `json:"-"`
	Resume fields   `json:"resume,omitempty"`
	// Pod is set for a pod that has no controller. It is deleted, and made again.
	Pod *kube.Object `json:"pod,omitempty"`
}

// pause keeps workloads from some claims.
type pause struct {
	Cluster
	claims []kube.Key
	// readOnly says that the claims are only read, so that other readers may go on.
	readOnly bool

	stops []stop
	// open holds the node of each claim that a pod keeps mounted: an agent, or a reader.
	open map[kube.Key]string
	// endHeartbeat is set once the stops are stored.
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
	claims, writes := p.mounted(pod.Namespace, pod.Spec)
	return len(claims) > 0 && (writes || !p.readOnly) && !kube.HasEnded(pod) && pod.Labels[spec.LabelPod] == "" && pod.Labels[transfer.Label] == ""
}

// plan finds the workloads to pause, and changes nothing.
func (p *pause) plan(ctx context.Context) error {
	pods, err := kube.List[corev1.Pod](ctx, p.Client, kube.Pods.Key(p.scope(), ""), "!"+transfer.Label)
	if err != nil {
		return err
	}
	p.open = map[kube.Key]string{}
	for _, pod := range pods {
		if p.mustEnd(pod) {
			err = p.planFor(ctx, pod)
		} else if !kube.HasEnded(pod) {
			err = p.planBeside(ctx, pod)
		}
		if err != nil {
			return err
		}
	}
	schedules, err := kube.List[batchv1.CronJob](ctx, p.Client, cronJobs.Key(p.scope(), ""), "")
	for _, schedule := range schedules {
		if claims, _ := p.mounted(schedule.Namespace, schedule.Spec.JobTemplate.Spec.Template.Spec); len(claims) > 0 {
			ref := spec.Ref{APIVersion: "batch/v1", Kind: cronJobs.Name(), Namespace: schedule.Namespace, Name: schedule.Name}
			p.stops = append(p.stops, stop{Ref: ref, Pause: fields{"suspend": true}, Resume: fields{"suspend": schedule.Spec.Suspend}})
		}
	}
	return err
}

const cronJobs kube.Kind = "batch/v1 CronJob"

// planBeside notes where a pod that goes on has its claims.
func (p *pause) planBeside(ctx context.Context, pod *corev1.Pod) error {
	claims, _ := p.mounted(pod.Namespace, pod.Spec)
	for _, key := range claims {
		claim, err := kube.Get[corev1.PersistentVolumeClaim](ctx, p.Client, key)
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

func (p *pause) planFor(ctx context.Context, pod *corev1.Pod) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil && pod.DeletionTimestamp == nil {
		again := portable(kube.FromTyped("v1", "Pod", pod))
		again.SetUID("")
		p.stops = append(p.stops, stop{Ref: spec.RefTo("", again), Pod: again})
	}
	for owner != nil {
		workload, err := p.Client.Get(ctx, kube.KindOf(owner.APIVersion, owner.Kind).Key(pod.Namespace, owner.Name))
		if err != nil || workload == nil {
			return err
		}
		if owner = metav1.GetControllerOf(workload); owner != nil && owner.Kind == kube.Deployments.Name() {
			continue
		}
		found, ok := stopOf(workload)
		if !ok {
			return fmt.Errorf("%s uses a claim and cannot be paused; stop it yourself, or choose the other claims with --claim", kube.KeyOf(workload))
		}
		if !slices.ContainsFunc(p.stops, func(other stop) bool { return other.Ref == found.Ref }) {
			p.stops = append(p.stops, found)
		}
		break
	}
	return nil
}

// stopOf returns how to pause a workload of one of Kubernetes' own kinds.
func stopOf(workload *kube.Object) (_ stop, ok bool) {
	found := stop{Ref: spec.RefTo("", workload)}
	replicas, _, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	switch {
	case is(workload, kube.Deployments), is(workload, kube.ReplicaSets), is(workload, kube.StatefulSets), is(workload, "v1 ReplicationController"):
		found.Pause, found.Resume = fields{"replicas": 0}, fields{"replicas": replicas}
		// Such a StatefulSet would delete its claims as it is scaled down.
		if policy := "persistentVolumeClaimRetentionPolicy"; text(workload, "spec", policy, "whenScaled") == "Delete" {
			found.Pause[policy], found.Resume[policy] = fields{"whenScaled": "Retain"}, fields{"whenScaled": "Delete"}
		}
	case is(workload, kube.Jobs):
		found.Pause, found.Resume = fields{"suspend": true}, fields{"suspend": false}
	case is(workload, kube.DaemonSets):
		selecting := func(value any) fields {
			return fields{"template": fields{"spec": fields{"nodeSelector": fields{"provisionerd/paused": value}}}}
		}
		found.Pause, found.Resume = selecting("true"), selecting(nil)
	default:
		return found, false
	}
	return found, true
}

func (s stop) key() kube.Key {
	return kube.KindOf(s.Ref.APIVersion, s.Ref.Kind).Key(s.Ref.Namespace, s.Ref.Name)
}

func (c Cluster) patchSpec(ctx context.Context, key kube.Key, change fields) error {
	_, err := c.Client.Patch(ctx, key, &kube.Object{Object: fields{"spec": change}}, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err)
}

// begin pauses the workloads, and waits until their pods have ended.
func (p *pause) begin(ctx context.Context) (err error) {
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
