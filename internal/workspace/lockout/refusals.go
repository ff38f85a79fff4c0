// Package lockout clears away what an owner has set up in their cluster that keeps the
// agent or the kubeconfig from them. The owner could not get in to do so themselves.
package lockout

import (
	"context"
	"regexp"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

var quotaInMessage = regexp.MustCompile(`(?:exceeded|failed) quota: ([a-z0-9.-]+)`)

var limitRangeInMessage = regexp.MustCompile(`usage per \w+ is|limit to request ratio per|must be less than or equal to \S+ limit|OOMKilled`)

var podSecurityInMessage = regexp.MustCompile(`violates PodSecurity "(\w+):`)

// mayBeStarting says that a message is about a webhook whose Service exists, but does not answer yet.
func mayBeStarting(message string) bool {
	return await.ContainsAny(message, "failed calling webhook") && !apply.MissingServer.MatchString(message)
}

// Write repeats writes that the owner needs to get in or out, and clears away what
// refuses them. A webhook of the template's gets until patience is over to start.
func Write(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, patience time.Duration, write func(context.Context) error) error {
	if !w.OwnerHasAccess() {
		return write(ctx)
	}
	var cleared time.Time
	for began, backoff := time.Now(), kube.Backoff(); ; {
		refusal := write(kube.WithoutServerRetries(ctx))
		if !kube.IsStatus(refusal) {
			return refusal
		}
		switch changed, err := Clear(ctx, w, inner, refusal.Error(), time.Since(began) < patience); {
		case err != nil:
			return err
		case changed:
			cleared = time.Now()
		case time.Since(cleared) < await.Short:
			// The API server takes a moment to honour the change.
		case !kube.Transient(refusal) || time.Since(began) > apply.WebhookPatience+await.Short:
			return refusal
		}
		if kube.Pause(ctx, backoff()) != nil {
			return refusal
		}
	}
}

// Clear removes the cause that a message names, if it is the owner's doing, and says whether it did.
func Clear(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, message string, patient bool) (bool, error) {
	if name := apply.RefusingHook(message); name != "" {
		waited := patient && mayBeStarting(message)
		return Exempt(ctx, w, inner, func(h Hook) bool { return h.name == name && (!waited || !w.Build.Owns(h.Object)) })
	}
	if match := quotaInMessage.FindStringSubmatch(message); match != nil {
		var keys []kube.Key
		for _, namespace := range append(w.AgentNamespaces(), w.Build.AccessNamespace()) {
			keys = append(keys, kube.Quotas.Key(namespace, match[1]))
		}
		return deleteOwnersObjects(ctx, w, inner, keys...)
	}
	if limitRangeInMessage.MatchString(message) {
		keys, err := w.ListInAgentNamespaces(ctx, inner, kube.LimitRanges, "")
		if err != nil {
			return false, err
		}
		return deleteOwnersObjects(ctx, w, inner, keys...)
	}
	if match := podSecurityInMessage.FindStringSubmatch(message); match != nil {
		for _, namespace := range w.AgentNamespaces() {
			if removed, err := removePodSecurity(ctx, w, inner, namespace, match[1]); removed || err != nil {
				return removed, err
			}
		}
	}
	return false, nil
}

// deleteOwnersObjects deletes those of the objects that are not the template's. They must hold no data.
func deleteOwnersObjects(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, keys ...kube.Key) (removed bool, err error) {
	err = w.Write.Each(ctx, inner.Client, keys, func(i int, live *kube.Object) error {
		if live == nil || w.Build.Owns(live) {
			return nil
		}
		if err := apply.DeleteNow(ctx, inner.Client, live); err != nil {
			return err
		}
		removed = true
		w.Report.Note(keys[i].String(), "it kept the agent from starting, so it was deleted", "Use another namespace for your own work.")
		return nil
	})
	return removed, err
}

// removePodSecurity takes a level from an agent's namespace, if it was put there by hand.
func removePodSecurity(ctx context.Context, w *cluster.Workspace, inner *cluster.Connection, namespace, level string) (bool, error) {
	key := kube.Namespaces.Key("", namespace)
	live, err := inner.Get(ctx, key)
	if err != nil || live == nil || live.GetLabels()[spec.LabelPodSecurity] != level || w.Store.Record.Lists(spec.RefTo(spec.TargetCluster, live)) {
		return false, err
	}
	if inner.Syncer != nil {
		// The refusal may come from the host, by way of the syncer. That level is the template's, and not the owner's.
		if enforced, err := inner.Syncer.PodSecurity(ctx); err != nil || enforced == level {
			return false, err
		}
	}
	w.Report.Note(key.String(), "its label "+spec.LabelPodSecurity+"="+level+" kept the agent from starting, so it was removed", "Use another namespace for your own work.")
	return true, w.Write.Patch(ctx, inner.Client, map[string]any{"metadata": map[string]any{"labels": map[string]any{spec.LabelPodSecurity: nil}}}, key)
}
