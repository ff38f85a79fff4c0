package agents

import (
	"context"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// missingObjects finds what the agents' pods name and the cluster lacks. Kubernetes says that in
// many ways, and a vcluster under other names.
type missingObjects struct {
	waiter
	checked time.Time
	found   []await.Trouble
}

// explain puts the missing objects before the other troubles, which are their symptoms.
func (m *missingObjects) explain(ctx context.Context, symptoms []await.Trouble) []await.Trouble {
	if time.Since(m.checked) >= await.LogAfter {
		m.checked, m.found = time.Now(), nil
		for _, pod := range m.Spec.Pods {
			var keys []kube.Key
			for _, ref := range m.Spec.Needs(m.Build.Layout, pod) {
				keys = append(keys, apply.KeyOfRef(ref))
			}
			// If the cluster does not answer, the wait says so.
			live, _ := kube.GetAll(ctx, m.Inner.Client, keys)
			for i, object := range live {
				if object == nil {
					m.found = append(m.found, m.trouble(pod, keys[i]))
				}
			}
		}
	}
	for i, symptom := range symptoms {
		if len(m.found) > 0 && symptom.Refusal.LacksObject {
			symptoms[i].Failure = m.found[0].Failure
		}
	}
	return slices.Concat(m.found, symptoms)
}

func (m *missingObjects) trouble(pod spec.Pod, key kube.Key) await.Trouble {
	remedy, patience := "Declare it in the template.", await.Short
	if shared, ok := spec.AsShared(key.Namespace, workload.Reference{Kind: key.Kind, Name: key.Name}); ok {
		remedy += " " + shared.Advice()
	}
	// A controller that the template brings may still make it.
	if pod.Written == nil || len(m.Spec.Releases) > 0 || slices.ContainsFunc(m.Spec.Manifests, mayMakeObjects) {
		patience = await.Forever
	}
	return await.NewTrouble(report.Template, key.String(), pod.Address+" needs it, and the workspace's cluster does not have it", remedy, patience)
}

func mayMakeObjects(manifest spec.Manifest) bool {
	return slices.ContainsFunc(manifest.Objects, func(object *kube.Object) bool {
		empty := workload.New(object.GroupVersionKind())
		_, runsPods := workload.Of(empty)
		return runsPods || empty == nil
	})
}
