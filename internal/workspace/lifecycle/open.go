package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/cluster/kinds"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/apply"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// searchPatience bounds the look at the other hosts, so that one that is down delays no build.
const searchPatience = 1500 * time.Millisecond

// Open reads a workspace from where its build expects it. It writes nothing.
func Open(ctx context.Context, hosts fleet.Fleet, build record.Build, reporter *report.Reporter) (*Workspace, error) {
	if !build.Managed() {
		return newWorkspace(nil, build, reporter)
	}
	host, err := hosts.Get(build.Host)
	if err != nil {
		return nil, err
	}
	w, err := newWorkspace(host, build, reporter)
	if err != nil {
		return nil, err
	}
	ctx = w.announceOutages(ctx)
	if err = w.read(ctx); err == nil {
		err = w.checkManagementCluster(ctx)
	}
	return w, await.Explain(err)
}

// OpenToChange is [Open], but first gives the provisioner its rights in the workspace's namespace if it lacks them.
func OpenToChange(ctx context.Context, hosts fleet.Fleet, build record.Build, reporter *report.Reporter) (*Workspace, error) {
	w, err := Open(ctx, hosts, build, reporter)
	if err != nil || !w.ungranted {
		return w, err
	}
	if err := w.grant(w.announceOutages(ctx)); err != nil {
		return nil, await.Explain(err)
	}
	return Open(ctx, hosts, build, reporter)
}

// newWorkspace sends no request. host is nil for a workspace that has nothing in a management cluster.
func newWorkspace(host *fleet.Host, build record.Build, reporter *report.Reporter) (_ *Workspace, err error) {
	w := &Workspace{shared: &shared{Build: &build, Report: reporter, Host: host}}
	if host != nil {
		if w.Client, w.Config, err = host.Connect(); err != nil {
			return nil, err
		}
	}
	w.Store = record.NewStore(w.Client, w.Build)
	w.Write = apply.Writer{Store: w.Store, Build: w.Build}
	w.useKind(build.Kind)
	return w, nil
}

func (w *Workspace) useKind(kind spec.Kind) {
	w.Build.Kind, w.kind = kind, kinds.Of(kind)
	w.cluster = w.kind.Open(w.shared)
}

// useRecord takes the record's word for the kind of cluster, which a lost state cannot tell.
func (w *Workspace) useRecord(stored record.Record) {
	w.Store.Record = stored
	w.useKind(cmp.Or(stored.Home.Kind, w.Build.Kind, spec.DefaultKind))
}

func (w *Workspace) read(ctx context.Context) error {
	if !w.Build.Shared() {
		namespace, err := kube.Get[corev1.Namespace](ctx, w.Client, kube.Namespaces.Key("", w.Build.Namespace))
		if err == nil && namespace == nil {
			namespace, err = w.findTakenSpare(ctx)
		}
		if err != nil || namespace == nil {
			return err
		}
		w.foreign = namespace.Labels[spec.LabelWorkspaceID] != w.Build.WorkspaceID
		if w.terminating = !w.foreign && namespace.DeletionTimestamp != nil; w.foreign || w.terminating {
			return nil
		}
		w.Existed = true
		if binding, err := w.missingGrant(ctx); err != nil || binding != nil {
			w.ungranted = err == nil
			return err
		}
	}
	stored, version, err := w.Store.Read(ctx)
	if errors.Is(err, record.ErrDamaged) {
		w.unreadable, err = err, nil
	}
	w.Existed = w.Existed || version != ""
	w.useRecord(stored)
	if err == nil && stored.Format == 0 {
		return w.recoverRecord(ctx)
	}
	return err
}

// FindHost returns the management cluster that has a workspace whose state is lost, or else the one that its build expects.
func FindHost(ctx context.Context, hosts fleet.Fleet, build record.Build) string {
	ctx, cancel := context.WithTimeout(ctx, searchPatience)
	defer cancel()
	found := make(chan string, len(hosts))
	var searches sync.WaitGroup
	for name := range hosts {
		if name != build.Host {
			searches.Go(func() {
				there := build
				there.Host = name
				if w, err := Open(ctx, hosts, there, report.New(report.Discard)); err == nil && w.Existed {
					found <- name
				}
			})
		}
	}
	searches.Wait()
	if len(found) > 0 {
		return <-found
	}
	return build.Host
}
