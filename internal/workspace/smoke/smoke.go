// Package smoke takes a throwaway vcluster from its creation to its deletion, by the steps of a real build and with no Coder.
package smoke

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/scrub"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/lifecycle"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	// Timeout bounds a test, apart from the deletion.
	Timeout = 15 * time.Minute
	// Role is the value of [spec.LabelProbe] on a test's namespace.
	Role = "smoke-test"
)

// Subject is a template's workspace. The test takes its cluster and its pods' placement, and runs none of its programs.
type Subject struct {
	Spec *spec.Spec
	// Images are those of the pods in its cluster.
	Images  []string
	Secrets *scrub.Scrubber
}

// Test is one run.
type Test struct {
	Subject
	Fleet fleet.Fleet
	// Image has BusyBox.
	Image string
	// Coder is nil if no server is known.
	Coder *url.URL
	Log   report.Sink
}

// A Step is one thing that a test has tried.
type Step struct {
	Name string
	// Found says what worked, and Err what did not.
	Found string
	Err   error
}

// Run stops at the first step that fails, and deletes the cluster whatever happens.
func (t Test) Run(ctx context.Context) (steps []Step) {
	id := uuid.NewString()
	wanted := t.workspace(id)
	build := record.Build{Began: time.Now(), Build: spec.Build{
		ID: uuid.NewString(), Layout: spec.Layout{WorkspaceID: id, Home: wanted.Cluster.Home}, WorkspaceName: Role, Owner: "provisionerd", Template: Role,
	}}
	if t.Coder != nil {
		build.CoderURL = t.Coder.String()
	}
	note := func(name, found string, err error) bool {
		if err != nil && ctx.Err() != nil && name != "deletion" {
			err = errors.New("the test was interrupted")
		} else if err != nil {
			err = errors.New(t.Secrets.Text(err.Error()))
		}
		steps = append(steps, Step{name, found, err})
		return err == nil
	}
	reporter := report.New(t.Log)
	trying, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	w, err := lifecycle.OpenToChange(trying, t.Fleet, build, reporter)
	if err == nil {
		_, err = w.Start(trying, lifecycle.Request{Spec: wanted})
	}
	if note("cluster", "a vcluster was admitted, its images were pulled, and it runs a pod with a volume", err) {
		t.lookInside(trying, w, wanted, note)
	}

	ending := context.WithoutCancel(ctx)
	if w != nil {
		build.Serial, build.Summary = w.Serial(), w.Summary()
	}
	build.ID, build.Began = uuid.NewString(), time.Now()
	if w, err = lifecycle.OpenToChange(ending, t.Fleet, build, reporter); err == nil {
		err = cmp.Or(w.Delete(ending), freeVolumes(ending, w))
	}
	note("deletion", "the namespace "+build.Namespace+" is gone", err)
	return steps
}

// freeVolumes has Kubernetes delete the test's PersistentVolumes that their StorageClass would keep.
func freeVolumes(ctx context.Context, w *lifecycle.Workspace) error {
	// The delete has said so if they cannot be listed.
	released, _ := claims.ListReleased(ctx, w.Client, func(volume *corev1.PersistentVolume) bool { return volume.Spec.ClaimRef.Namespace == w.Build.Namespace })
	var left []error
	for _, volume := range released {
		switch {
		case !volume.Stays():
		case volume.Free(ctx, w.Client) != nil:
			left = append(left, errors.New(volume.Advice()))
		default:
			w.Report.Infof("Destroying PersistentVolume %s, since it held only the test's files", volume.Name)
		}
	}
	return errors.Join(left...)
}

// workspace returns the subject's cluster with one volume and one pod.
func (t Test) workspace(id string) *spec.Spec {
	cluster := t.Spec.Cluster
	cluster.Home = spec.Home{Kind: cluster.Kind, Host: cluster.Host, ClusterID: id, Namespace: spec.HostNamespace(id)}
	cluster.VCluster.Spares, cluster.Reset, cluster.MoveTimeout = 0, false, 0
	cluster.NamespaceLabels = spec.Overlay(cluster.NamespaceLabels, map[string]string{spec.LabelProbe: Role})
	volume := spec.Volume{Address: "the test's volume", Name: name, Size: resource.MustParse("1Gi"), AccessMode: corev1.ReadWriteOnce}
	if len(t.Spec.Volumes) > 0 {
		volume.StorageClass = t.Spec.Volumes[0].StorageClass
	}
	pod := t.pod()
	pod.Seal(id)
	return &spec.Spec{Cluster: cluster, Volumes: []spec.Volume{volume}, Pods: []spec.Pod{pod}, RuntimeClasses: t.Spec.RuntimeClasses}
}
