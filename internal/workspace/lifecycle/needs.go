package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// This file is about the Secrets, ConfigMaps, service accounts and claims that an agent's pod names, and cannot run without.

func (s *starter) sharedObjects() (objects []*kube.Object) {
	for _, copied := range s.Spec.Shared {
		objects = append(objects, copied.Object.DeepCopy())
	}
	return objects
}

// neededKeys names what a pod cannot run without, apart from what is delivered with it.
func (s *starter) neededKeys(pod spec.Pod) (keys []kube.Key) {
	for _, ref := range workload.References(&pod.Template.Spec) {
		key := kube.KindOf("v1", ref.Kind).Key(s.Build.Resolve(pod.Namespace), ref.Name)
		if !ref.Optional && !pod.Brings(ref) && !slices.ContainsFunc(s.Spec.Volumes, func(v spec.Volume) bool { return s.claimKey(v) == key }) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *starter) isNeeded(object *kube.Object) bool {
	return slices.ContainsFunc(s.Spec.Pods, func(pod spec.Pod) bool { return slices.Contains(s.neededKeys(pod), kube.KeyOf(object)) })
}

// agentsNeed says that a step is taken even if one before it has failed.
func (s *starter) agentsNeed(next step) bool {
	return next.manifest != nil && slices.ContainsFunc(next.manifest.Placed(), s.isNeeded)
}

// applyNeeds tries once more the objects that a lenient start has gone on without, and that an agent
// needs. Its caller clears away whatever of the owner's refuses them.
func (s *starter) applyNeeds(ctx context.Context) error {
	inventory := s.rollout.inventory
	if len(inventory.Skipped) == 0 {
		return nil
	}
	objects := s.sharedObjects()
	for _, manifest := range s.Spec.Manifests {
		if manifest.Order != nil {
			objects = append(objects, manifest.Placed()...)
		}
	}
	for _, object := range objects {
		key := kube.KeyOf(object)
		if !inventory.Skipped[key] || !s.isNeeded(object) {
			continue
		}
		// The pod can run with one that is out of date, or is the owner's.
		live, err := s.inner.Get(ctx, key)
		if err == nil && live == nil {
			err = inventory.Apply(ctx, []*kube.Object{object})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// missingObjects finds what the agents' pods name and the cluster lacks. Kubernetes says that in
// many ways, and a vcluster under other names.
type missingObjects struct {
	*starter
	checked time.Time
	found   []await.Trouble
}

// explain puts the missing objects before the other troubles, which are their symptoms.
func (m *missingObjects) explain(ctx context.Context, symptoms []await.Trouble) []await.Trouble {
	if time.Since(m.checked) >= await.LogAfter {
		m.checked, m.found = time.Now(), nil
		for _, pod := range m.Spec.Pods {
			keys := m.neededKeys(pod)
			// If the cluster does not answer, the wait says so.
			live, _ := kube.GetAll(ctx, m.inner.Client, keys)
			for i, object := range live {
				if object == nil {
					m.found = append(m.found, m.trouble(pod, keys[i]))
				}
			}
		}
	}
	for i, symptom := range symptoms {
		if len(m.found) > 0 && await.ContainsAny(symptom.Reason, "not found") && symptom.Cause != report.Image {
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
