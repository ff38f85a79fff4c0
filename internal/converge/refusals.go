package converge

import (
	"context"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// This file clears away what an owner has set up that refuses the agent's or the
// kubeconfig's objects. The owner could not get in to do so themselves.

// webhookPatience is how long a webhook's server may take to start after a wake.
const webhookPatience = 45 * time.Second

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

var (
	quotaInMessage       = regexp.MustCompile(`(?:exceeded|failed) quota: ([a-z0-9.-]+)`)
	limitRangeInMessage  = regexp.MustCompile(`usage per \w+ is|limit to request ratio per|must be less than or equal to \S+ limit|OOMKilled`)
	podSecurityInMessage = regexp.MustCompile(`violates PodSecurity "(\w+):`)
	missingServer        = regexp.MustCompile(`service "[^"]+" not found`)
)

// mayBeStarting says that a message is about a webhook whose Service exists, but does not answer yet.
func mayBeStarting(message string) bool {
	return containsAny(message, "failed calling webhook") && !missingServer.MatchString(message)
}

// ownerHasAccess says that the owner may have changed anything in the cluster, since it is theirs and has started before.
func (w *Workspace) ownerHasAccess() bool {
	return !w.build.Kind.Confined() && w.record.Started().Completed
}

// insist repeats writes that the owner needs to get in or out, and clears away what
// refuses them. A webhook of the template's gets until patience is over to start.
func (w *Workspace) insist(ctx context.Context, inner *innerCluster, patience time.Duration, write func(context.Context) error) error {
	if !w.ownerHasAccess() {
		return write(ctx)
	}
	var cleared time.Time
	for began, backoff := time.Now(), kube.Backoff(); ; {
		refusal := write(kube.WithoutServerRetries(ctx))
		if !isStatus(refusal) {
			return refusal
		}
		switch changed, err := w.clearRefusal(ctx, inner, refusal.Error(), time.Since(began) < patience); {
		case err != nil:
			return err
		case changed:
			cleared = time.Now()
		case time.Since(cleared) < briefly:
			// The API server takes a moment to honour the change.
		case !kube.Transient(refusal) || time.Since(began) > webhookPatience+briefly:
			return refusal
		}
		if kube.Pause(ctx, backoff()) != nil {
			return refusal
		}
	}
}

// clearRefusal removes the cause that a message names, if it is the owner's doing, and says whether it did.
func (w *Workspace) clearRefusal(ctx context.Context, inner *innerCluster, message string, patient bool) (bool, error) {
	if name := refusingHook(message); name != "" {
		waited := patient && mayBeStarting(message)
		return w.exemptFrom(ctx, inner, func(h hook) bool { return h.name == name && (!waited || !w.owns(h.object)) })
	}
	if match := quotaInMessage.FindStringSubmatch(message); match != nil {
		return w.removeOwners(ctx, inner, quotas.key(w.build.InnerNamespace(), match[1]), quotas.key(w.build.AccessNamespace(), match[1]))
	}
	if limitRangeInMessage.MatchString(message) {
		keys, err := find(ctx, inner.Client, limitRanges.key(w.build.InnerNamespace(), ""), "")
		if err != nil {
			return false, err
		}
		return w.removeOwners(ctx, inner, keys...)
	}
	if match := podSecurityInMessage.FindStringSubmatch(message); match != nil {
		return w.removePodSecurity(ctx, inner, match[1])
	}
	return false, nil
}

// removeOwners deletes those of the objects that are not the template's. They must hold no data.
func (w *Workspace) removeOwners(ctx context.Context, inner *innerCluster, keys ...kube.Key) (removed bool, err error) {
	err = w.fenced(ctx, inner.Client, keys, func(i int, live *kube.Object) error {
		if live == nil || w.owns(live) {
			return nil
		}
		if err := deleteNow(ctx, inner.Client, live); err != nil {
			return err
		}
		removed = true
		w.unapplied(keys[i].String(), "it kept the agent from starting, so it was deleted", "Use another namespace for your own work.")
		return nil
	})
	return removed, err
}

// removePodSecurity takes a level from the agent's namespace, if it was put there by hand.
func (w *Workspace) removePodSecurity(ctx context.Context, inner *innerCluster, level string) (bool, error) {
	key := namespaces.key("", w.build.InnerNamespace())
	live, err := inner.Get(ctx, key)
	if err != nil || live == nil || live.GetLabels()[podSecurityLabel] != level || w.record.Lists(workspace.RefTo(workspace.TargetCluster, live)) {
		return false, err
	}
	if w.build.Kind == workspace.KindVCluster {
		// vcluster repeats the host namespace's level, which is the template's.
		host, err := kube.Get[metav1.PartialObjectMetadata](ctx, w.client, namespaces.key("", w.namespace))
		if err != nil || host == nil || host.Labels[podSecurityLabel] == level {
			return false, err
		}
	}
	w.unapplied(key.String(), "its label "+podSecurityLabel+"="+level+" kept the agent from starting, so it was removed", "Use another namespace for your own work.")
	return true, w.patch(ctx, inner.Client, map[string]any{"metadata": map[string]any{"labels": map[string]any{podSecurityLabel: nil}}}, key)
}
