package await

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// logLines is how much of a failed container's log goes into an error.
const logLines = 5

// Objects waits until objects of a template are ready, for at most timeout. what names them in the log.
func Objects(ctx context.Context, reporter *report.Reporter, client *kube.Client, what string, timeout time.Duration, waits map[kube.Key]spec.Wait) error {
	if len(waits) == 0 {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	watcher := kube.NewWatcher(bounded)
	defer watcher.Stop()
	views := map[kube.Key]*kube.View[kube.Object]{}
	around := map[string]func() Surroundings{}
	for key := range waits {
		views[key] = kube.Watch[kube.Object](watcher, client, key, "")
		if around[key.Namespace] == nil {
			around[key.Namespace] = watchSurroundings(watcher, client, key.Namespace)
		}
	}
	var last Progress
	err := Until(bounded, reporter, watcher, what, func() (Progress, error) {
		last = Progress{Done: true}
		for key, wait := range waits {
			now := Readiness(key, views[key].Get(key.Name), wait, around[key.Namespace]())
			last.Done, last.Troubles = last.Done && now.Done, append(last.Troubles, now.Troubles...)
		}
		slices.SortStableFunc(last.Troubles, func(a, b Trouble) int { return cmp.Compare(a.Object, b.Object) })
		return last, nil
	})
	failure, ok := errors.AsType[*report.Failure](err)
	if !ok || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		failure.Remedy = "Mend that, or give the block a longer timeout."
	}
	for _, look := range around {
		failure.Reason += lastWords(ctx, client, last.Troubles, look().Pods)
	}
	return failure
}

func watchSurroundings(watcher *kube.Watcher, client *kube.Client, namespace string) func() Surroundings {
	if namespace == "" {
		return func() Surroundings { return Surroundings{} }
	}
	pods := kube.Watch[corev1.Pod](watcher, client, kube.Pods.Key(namespace, ""), "")
	claims := kube.Watch[corev1.PersistentVolumeClaim](watcher, client, kube.Claims.Key(namespace, ""), "")
	events := kube.Watch[corev1.Event](watcher, client, kube.Events.Key(namespace, ""), "")
	return func() Surroundings { return Surroundings{pods.All(), claims.All(), events.All()} }
}

// lastWords returns the end of the log of the first container that has failed in a pod with a trouble, if that can be had.
func lastWords(ctx context.Context, client *kube.Client, troubles []Trouble, pods []*corev1.Pod) string {
	ctx, cancel := context.WithTimeout(ctx, Short)
	defer cancel()
	for _, pod := range pods {
		if !slices.ContainsFunc(troubles, func(t Trouble) bool { return t.Object == kube.Describe("Pod", pod) }) {
			continue
		}
		if status, failed := failedContainer(pod); failed {
			if text, err := client.LastLines(ctx, kube.Pods.Key(pod.Namespace, pod.Name), status.Name, logLines); err == nil && text != "" {
				return fmt.Sprintf("\nThe log of container %s ends with:\n%s", status.Name, text)
			}
		}
	}
	return ""
}
