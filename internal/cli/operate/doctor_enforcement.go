package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/smoke"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	enforcementCheck = "network policies"
	// DefaultProbeImage runs the two pods between which the doctor tries NetworkPolicies.
	DefaultProbeImage = "docker.io/library/busybox:1.37"
	// probeTimeout bounds the whole trial, which may have to wait for a node and an image.
	probeTimeout = 3 * time.Minute
	// policyPatience is how long a network plugin may take to enforce a new policy.
	policyPatience = 20 * time.Second
	// removalTimeout bounds the wait for the trial's namespace to go.
	removalTimeout = time.Minute
	probePoll      = 500 * time.Millisecond
)

// A probe tries NetworkPolicies between two pods in a namespace of its own. The client's readiness
// probe connects to the server, so the pod's status tells whether the way is open.
type probe struct {
	host *kube.Client
	render.Probe
}

// checkEnforcement finds out by trying, since every API server accepts NetworkPolicies, whether or not anything enforces them.
func (e ClusterExam) checkEnforcement(ctx context.Context, cluster *fleet.Host) Check {
	host, _, err := reach(ctx, cluster)
	if err != nil {
		return assessEnforcement(nil, err)
	}
	defer host.Close()
	p := probe{host, e.newProbe()}
	if p.OpenShift, err = host.IsOpenShift(ctx); err != nil {
		return assessEnforcement(nil, err)
	}
	trying, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var ignored []networkingv1.PolicyType
	if err = p.prepare(trying, cluster, e.WorkspaceRole); err == nil {
		ignored, err = p.try(trying)
	}
	result := assessEnforcement(ignored, err)
	if err := p.cleanUp(ctx); err != nil {
		result.Status, result.Detail = Warning, fmt.Sprintf("%s, and the namespace %s is left: %v", result.Detail, p.Namespace().GetName(), err)
	}
	return result
}

func (e ClusterExam) newProbe() render.Probe {
	return render.Probe{ID: uuid.NewString(), Image: e.ProbeImage, Lifetime: probeTimeout, Site: e.Site}
}

func assessEnforcement(ignored []networkingv1.PolicyType, err error) Check {
	switch {
	case len(ignored) > 0:
		return check(enforcementCheck, Warning, "the network plugin does not enforce NetworkPolicies of the types %v, so workspaces are not kept from each other and from the rest of the cluster", ignored).
			mend("Switch enforcement on, as with enableNetworkPolicy in the AWS VPC CNI, or install a plugin that has it, such as Calico or Cilium.")
	case apierrors.IsForbidden(err):
		return check(enforcementCheck, Warning, "they could not be tried: %v", err).mend("Upgrade the Helm chart, and check --workspace-role.")
	case err != nil:
		return check(enforcementCheck, Warning, "they could not be tried: %v", err).mend("--probe-image names another image with BusyBox, and --read-only leaves this check out.")
	}
	return check(enforcementCheck, OK, "a connection between two pods was refused under an ingress policy and under an egress policy, and made without them")
}

func (p probe) prepare(ctx context.Context, cluster *fleet.Host, role string) error {
	if err := p.create(ctx, p.Namespace()); err != nil || role == "" {
		return err
	}
	user, err := cluster.WhoAmI(ctx, p.host)
	if err != nil {
		return err
	}
	return p.create(ctx, p.Grant(role, user))
}

// try returns the types of policy that did not close the way.
func (p probe) try(ctx context.Context) (ignored []networkingv1.PolicyType, _ error) {
	server, err := p.run(ctx, p.Server())
	if err != nil {
		return nil, err
	}
	client := p.Client(server.Status.PodIP)
	if _, err := p.run(ctx, client); err != nil {
		return nil, err
	}
	becomes := func(open bool) (bool, error) {
		return poll(ctx, policyPatience, func() (bool, error) {
			pod, err := p.look(ctx, client)
			return err == nil && kube.IsReady(pod) == open, err
		})
	}
	// The way must be open before and after each policy, or something else may have closed it.
	requireOpen := func() error {
		open, err := becomes(true)
		if err == nil && !open {
			return errors.New("one pod does not reach another even without a policy")
		}
		return err
	}
	if err := requireOpen(); err != nil {
		return nil, err
	}
	for _, direction := range []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress} {
		policy := p.Denial(direction)
		if err := p.create(ctx, policy); err != nil {
			return ignored, err
		}
		closed, err := becomes(false)
		if err != nil {
			return ignored, err
		}
		if !closed {
			ignored = append(ignored, direction)
		}
		if err := cmp.Or(p.host.Delete(ctx, kube.KeyOf(policy), metav1.DeleteOptions{}), requireOpen()); err != nil {
			return ignored, err
		}
	}
	return ignored, nil
}

// create outlasts the moment in which a new namespace lacks its service account, or its RoleBinding is not honoured yet.
func (p probe) create(ctx context.Context, object *kube.Object) error {
	var refusal error
	_, err := poll(ctx, 10*time.Second, func() (bool, error) {
		_, refusal = p.host.Create(ctx, kube.KeyOf(object), object, metav1.CreateOptions{})
		return !apierrors.IsForbidden(refusal) || object.GetNamespace() == "", nil
	})
	return cmp.Or(refusal, err)
}

// run creates a pod, and returns it once it runs.
func (p probe) run(ctx context.Context, object *kube.Object) (pod *corev1.Pod, _ error) {
	if err := p.create(ctx, object); err != nil {
		return nil, err
	}
	running, err := poll(ctx, probeTimeout/2, func() (_ bool, err error) {
		pod, err = p.look(ctx, object)
		return err == nil && pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != "", err
	})
	if err != nil || running {
		return pod, err
	}
	reason := "it is " + string(pod.Status.Phase)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Message != "" {
			reason = condition.Message
		}
	}
	return nil, fmt.Errorf("the pod %s does not start: %s", pod.Name, reason)
}

// look reads a pod, and fails if it will not run.
func (p probe) look(ctx context.Context, object *kube.Object) (*corev1.Pod, error) {
	pod, err := kube.Get[corev1.Pod](ctx, p.host, kube.KeyOf(object))
	if err != nil || pod == nil {
		return nil, cmp.Or(err, fmt.Errorf("the pod %s was deleted", object.GetName()))
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return nil, fmt.Errorf("the pod %s does not start: %s: %s", pod.Name, waiting.Reason, waiting.Message)
		}
		if ended := container.State.Terminated; ended != nil {
			return nil, fmt.Errorf("the pod %s has ended with code %d: %s", pod.Name, ended.ExitCode, cmp.Or(ended.Message, ended.Reason))
		}
	}
	return pod, nil
}

// cleanUp deletes the trial's namespace, also after an interrupt, and those of doctors that were killed.
func (p probe) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout+10*time.Second)
	defer cancel()
	own := kube.KeyOf(p.Namespace())
	all, err := kube.List[corev1.Namespace](ctx, p.host, kube.Namespaces.Key("", ""), spec.LabelProbe)
	if err != nil {
		return err
	}
	for _, namespace := range all {
		lifetime := probeTimeout
		if namespace.Labels[spec.LabelProbe] == smoke.Role {
			lifetime = smoke.Timeout
		}
		if namespace.Name == own.Name || spec.IsHostNamespace(namespace) && time.Since(namespace.CreationTimestamp.Time) > lifetime+removalTimeout {
			if err := p.host.Delete(ctx, kube.Namespaces.Key("", namespace.Name), metav1.DeleteOptions{}); err != nil {
				return err
			}
		}
	}
	gone, err := poll(ctx, removalTimeout, func() (bool, error) {
		live, err := p.host.Get(ctx, own)
		return live == nil, err
	})
	if err == nil && !gone {
		return errors.New("Kubernetes has not finished deleting it") //nolint:staticcheck // It begins with a name.
	}
	return err
}

// poll says whether a condition came to hold within some time.
func poll(ctx context.Context, patience time.Duration, holds func() (bool, error)) (bool, error) {
	for began := time.Now(); ; {
		if done, err := holds(); done || err != nil || time.Since(began) > patience {
			return done && err == nil, err
		}
		if err := kube.Pause(ctx, probePoll); err != nil {
			return false, err
		}
	}
}
