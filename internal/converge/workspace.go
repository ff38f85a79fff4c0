package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace"
)

// Build is the build that works on a workspace.
type Build struct {
	workspace.Build
	// Serial is that of the last build whose state Coder kept.
	Serial int64
	// Summary is that of the same build.
	Summary
	// Began is when the provisioner took the job.
	Began time.Time
}

// Workspace is one build's hold on a workspace in the management cluster.
type Workspace struct {
	host      *Host
	client    *kube.Client
	config    *rest.Config
	report    *report.Reporter
	build     Build
	namespace string

	// existed says that the workspace had a namespace that was not being deleted, or a record in a shared one.
	existed bool
	// terminating says that its namespace is being deleted, and created that this build made one.
	terminating, created bool
	// managementClusterID is empty if it may not be read.
	managementClusterID string
	// foreign says that the namespace belongs to something else.
	foreign bool
	// unreadable is set if the record is damaged.
	unreadable error
	record     workspace.Record
	// written is the resource version of the record as this build last wrote it.
	written string
	// notes holds what was given to [Workspace.unapplied].
	notes []string
}

// Open reads what the management cluster remembers of a workspace.
func (h *Host) Open(ctx context.Context, build Build, reporter *report.Reporter) (*Workspace, error) {
	w, err := h.hold(build, reporter)
	if err != nil {
		return nil, err
	}
	ctx = w.announceOutages(ctx)
	if err = w.open(ctx); err == nil {
		err = w.checkManagementCluster(ctx)
	}
	return w, explain(err)
}

func (h *Host) hold(build Build, reporter *report.Reporter) (*Workspace, error) {
	client, config, err := h.connect()
	return &Workspace{host: h, client: client, config: config, report: reporter, build: build, namespace: build.Namespace}, err
}

func (w *Workspace) open(ctx context.Context) error {
	if !w.build.Shared() {
		namespace, err := kube.Get[corev1.Namespace](ctx, w.client, namespaces.key("", w.namespace))
		if err != nil || namespace == nil {
			return err
		}
		w.foreign = !w.owns(namespace)
		if w.terminating = !w.foreign && namespace.DeletionTimestamp != nil; w.foreign || w.terminating {
			return nil
		}
		if err := w.grant(ctx); err != nil {
			return err
		}
	}
	record, version, err := w.readRecord(ctx)
	if errors.Is(err, errDamaged) {
		w.unreadable, err = err, nil
	}
	w.existed = !w.build.Shared() || version != ""
	w.adopt(record)
	if err == nil && record.Format == 0 {
		return w.recoverRecord(ctx)
	}
	return err
}

// adopt takes the record's word for the kind of cluster, which lost state cannot tell.
func (w *Workspace) adopt(record workspace.Record) {
	w.record, w.build.Kind = record, cmp.Or(record.Home.Kind, w.build.Kind, workspace.KindVCluster)
}

// Home returns what the workspace's cluster is, and where.
func (w *Workspace) Home() workspace.Home { return w.build.Home }

// Record returns what is remembered of the workspace. It is empty for a new one.
func (w *Workspace) Record() workspace.Record { return w.record }

// Exists says whether the management cluster holds anything of the workspace.
func (w *Workspace) Exists() bool { return w.existed }

// Serial returns the number that the next build's [Build] must be given.
func (w *Workspace) Serial() int64 {
	if w.written != "" {
		return w.record.Holder.Serial
	}
	return w.build.Serial
}

func (w *Workspace) owns(object metav1.Object) bool {
	return object.GetLabels()[workspace.LabelWorkspaceID] == w.build.WorkspaceID
}

func (w *Workspace) checkOwn(key kube.Key, object metav1.Object) error {
	if w.owns(object) {
		return nil
	}
	return w.notOwn(key)
}

func (w *Workspace) notOwn(key kube.Key) error {
	return &report.Failure{
		Cause: report.Foreign, Object: key.String(),
		Reason: "it already exists and was not made for this workspace, so it is left as it is",
		Remedy: fmt.Sprintf("Remove or rename it, or hand it over with the label %s=%s.", workspace.LabelWorkspaceID, w.build.WorkspaceID),
	}
}

func (w *Workspace) announceOutages(ctx context.Context) context.Context {
	return kube.OnOutage(ctx, func(err error) {
		w.report.Warnf("Waiting for the Kubernetes API server, which does not answer: %v", err)
	})
}

// transition runs work under a deadline, and explains its error.
func (w *Workspace) transition(ctx context.Context, deadline time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(w.announceOutages(ctx), deadline)
	defer cancel()
	return explain(work(ctx))
}

// step gives work a bar in Coder's build timeline.
func (w *Workspace) step(action, resource string, work func() error) error {
	return w.report.Time(report.Span{Stage: "apply", Action: action, Source: "kubernetes", Resource: resource}, work)
}
