package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// A restore notes in a ConfigMap what it is about to replace, and takes the note away when it has finished. The note has an
// entry for each claim and one for the objects, so that a later restore of something else does not take it away.
const objectsEntry = "objects"

func (c Cluster) noteKey() kube.Key {
	return kube.ConfigMaps.Key(c.InnerNamespace(), "provisionerd-restoring")
}

// noteEntries returns the keys of a restore's entries. No name in Kubernetes has an underscore.
func (p *Plan) noteEntries() (entries []string) {
	for _, key := range p.claimKeys() {
		entries = append(entries, key.Namespace+"_"+key.Name)
	}
	if len(p.objects) > 0 {
		entries = append(entries, objectsEntry)
	}
	return entries
}

func (p *Plan) noteBegun(ctx context.Context) error {
	text := fmt.Sprintf("the snapshot of %q, taken %s", p.archive.Workspace, p.archive.Created.Format(time.DateTime+" MST"))
	return p.cluster.changeNote(ctx, func(note map[string]string) {
		for _, entry := range p.noteEntries() {
			note[entry] = text
		}
	})
}

func (p *Plan) noteFinished(ctx context.Context) error {
	return p.cluster.changeNote(context.WithoutCancel(ctx), func(note map[string]string) {
		for _, entry := range p.noteEntries() {
			delete(note, entry)
		}
	})
}

func (c Cluster) changeNote(ctx context.Context, change func(map[string]string)) error {
	key := c.noteKey()
	return kube.RetryOnConflict(ctx, func() error {
		live, err := kube.Get[corev1.ConfigMap](ctx, c.Client, key)
		if err != nil {
			return err
		}
		note := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{transfer.Label: c.WorkspaceID}},
			Data:       map[string]string{},
		}
		if live != nil {
			note.ResourceVersion = live.ResourceVersion
			maps.Copy(note.Data, live.Data)
		}
		if change(note.Data); len(note.Data) == 0 {
			return c.Client.Delete(ctx, key, metav1.DeleteOptions{})
		}
		_, err = kube.Put(ctx, c.Client, kube.FromTyped("v1", "ConfigMap", note))
		return err
	})
}

// UnfinishedRestores describes each restore into the workspace that has begun, and that no later one has completed.
func (c Cluster) UnfinishedRestores(ctx context.Context) ([]string, error) {
	note, err := kube.Get[corev1.ConfigMap](ctx, c.Client, c.noteKey())
	if err != nil || note == nil {
		return nil, err
	}
	return describeUnfinished(note.Data), nil
}

func describeUnfinished(note map[string]string) (restores []string) {
	parts := map[string][]string{}
	for _, entry := range slices.Sorted(maps.Keys(note)) {
		part := "the claim " + strings.Replace(entry, "_", "/", 1)
		if entry == objectsEntry {
			part = "the objects"
		}
		parts[note[entry]] = append(parts[note[entry]], part)
	}
	for _, snapshot := range slices.Sorted(maps.Keys(parts)) {
		restores = append(restores, fmt.Sprintf("A restore of %s, has not finished with %s", snapshot, strings.Join(parts[snapshot], ", ")))
	}
	return restores
}
