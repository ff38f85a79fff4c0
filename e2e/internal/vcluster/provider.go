// Package vcluster stands in for Cluster API's vcluster provider, the chart that
// it installs, and the chart's control plane, whose API server is a real one.
package vcluster

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
	"github.com/coder-vcluster/provisionerd/e2e/internal/loop"
	"github.com/coder-vcluster/provisionerd/e2e/internal/network"
)

//go:embed crd.yaml
var crd string

const (
	finalizer = "vcluster.loft.sh/cleanup"
	// The real provider retries every 5 s, which would only make the suite slower.
	retryPeriod = 500 * time.Millisecond
	// Like the real one, it takes a minute to notice that a ready cluster is asleep.
	readyPeriod = time.Minute
)

// Provider reconciles VClusters, one at a time.
type Provider struct {
	// Main makes it behave as the provider's main branch of October 2025, and not as v0.2.2.
	Main atomic.Bool
	// Paused makes it do nothing, like a provider that is down.
	Paused atomic.Bool

	helm Helm
	// likeHelm3 holds the flags by which a newer Helm writes as the provider's does.
	likeHelm3 []string
	network   network.Network
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	informer  cache.SharedIndexInformer
	loop      *loop.Loop
	visits    map[types.UID]visit
}

// visit is how a VCluster was left, and when to look again if nothing changes it.
type visit struct {
	resourceVersion string
	next            time.Time
}

// Definition returns the VCluster CRD.
func Definition() string { return crd }

// StartProvider installs the VCluster CRD, and runs the provider until ctx ends.
func StartProvider(ctx context.Context, host *kube.ControlPlane, services network.Network, helm Helm, log *slog.Logger) (*Provider, error) {
	p := &Provider{helm: helm, network: services, client: host.Client, dynamic: dynamic.NewForConfigOrDie(host.Config), loop: loop.New(), visits: map[types.UID]visit{}}
	version, err := helm.run(ctx, "", "version", "--short")
	if err != nil {
		return nil, err
	}
	if strings.Contains(version, "v4.") {
		p.likeHelm3 = []string{"--server-side=false"}
	}
	objects, err := kube.Decode(crd)
	if err != nil {
		return nil, err
	}
	if err := kube.Apply(ctx, p.dynamic, "clusterctl", objects...); err != nil {
		return nil, err
	}
	resource := schema.GroupVersionResource{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha1", Resource: "vclusters"}
	p.informer = dynamicinformer.NewFilteredDynamicInformer(p.dynamic, resource, "", 0, nil, nil).Informer()
	go p.loop.Run(ctx, log, p.pass, p.informer)
	go func() {
		for tick := time.Tick(retryPeriod); ctx.Err() == nil; <-tick {
			p.loop.Wake()
		}
	}()
	return p, nil
}

func (p *Provider) pass(ctx context.Context) error {
	if p.Paused.Load() {
		return nil
	}
	var errs []error
	for _, object := range loop.List[*unstructured.Unstructured](p.informer) {
		if last := p.visits[object.GetUID()]; last.resourceVersion != object.GetResourceVersion() || time.Now().After(last.next) {
			errs = append(errs, p.reconcile(ctx, kube.Resource(p.dynamic, object), object.GetName()))
		}
	}
	return errors.Join(errs...)
}

func (p *Provider) reconcile(ctx context.Context, client dynamic.ResourceInterface, name string) error {
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var v vCluster
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &v); err != nil {
		return err
	}
	setFinalizers := func(finalizers []string) error {
		object.SetFinalizers(finalizers)
		_, err := client.Update(ctx, object, metav1.UpdateOptions{})
		return err
	}
	finalized := slices.Contains(v.Finalizers, finalizer)
	switch {
	case v.DeletionTimestamp != nil && finalized:
		if err := p.uninstall(ctx, &v); err != nil {
			return err
		}
		return setFinalizers(slices.DeleteFunc(v.Finalizers, func(f string) bool { return f == finalizer }))
	case v.DeletionTimestamp != nil, !slices.ContainsFunc(v.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Cluster" }):
		return nil
	case !finalized:
		return setFinalizers(append(v.Finalizers, finalizer))
	}

	failure := p.converge(ctx, &v)
	if failure == nil {
		v.Status.ObservedGeneration = v.Generation
	}
	v.Status.summarize()
	// Like the provider's, this patch holds even if the object has changed meanwhile.
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": v.Status}})
	if err != nil {
		return err
	}
	patched, err := client.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return err
	}
	pause := retryPeriod / 2
	if v.Status.Ready && v.Status.holds(kubeconfigReady) && failure == nil {
		pause = readyPeriod
	}
	// If this patch or anyone else changed the object, there is one more visit.
	if patched.GetResourceVersion() == v.ResourceVersion {
		p.visits[v.UID] = visit{v.ResourceVersion, time.Now().Add(pause)}
	}
	return failure
}

// converge does the work and notes it in the status. An error holds observedGeneration back.
func (p *Provider) converge(ctx context.Context, v *vCluster) error {
	status := &v.Status
	if v.Generation != status.ObservedGeneration || !status.holds(chartDeployed) {
		if err := p.install(ctx, v); err != nil {
			status.fail(chartDeployed, "HelmDeployFailed", severityError, "error installing / upgrading vcluster: "+err.Error())
			return err
		}
		status.pass(chartDeployed)
	}
	inner, err := p.syncKubeconfig(ctx, v)
	if err != nil {
		status.fail(kubeconfigReady, "CheckFailed", "Warning", err.Error())
		return nil // The provider counts waiting as success.
	}
	status.pass(kubeconfigReady)
	if p.Main.Load() {
		if v.Annotations["vcluster.loft.sh/skip-infrastructure-cluster-patch"] != "true" && metav1.GetControllerOf(v) == nil {
			err := errors.New("no controller owner reference found")
			status.fail(infrastructureSynced, "PatchFailed", severityError, err.Error())
			return err
		}
		status.pass(infrastructureSynced)
	}
	status.Ready = inner.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	return nil
}

// syncKubeconfig copies the control plane's own kubeconfig to where Cluster API looks for it.
func (p *Provider) syncKubeconfig(ctx context.Context, v *vCluster) (kubernetes.Interface, error) {
	secrets := p.client.CoreV1().Secrets(v.Namespace)
	exported, err := secrets.Get(ctx, "vc-"+v.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("Secret %q not found", "vc-"+v.Name) //nolint:staticcheck // The provider's words.
	} else if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(exported.Data["config"])
	if err != nil {
		return nil, err
	}
	endpoint := v.Spec.ControlPlaneEndpoint
	config.Host = fmt.Sprintf("https://%s:%d", cmp.Or(endpoint.Host, v.Name+"."+v.Namespace+".svc"), cmp.Or(endpoint.Port, 443))
	kubeconfig, err := clientcmd.Write(kube.Kubeconfig(config))
	if err != nil {
		return nil, err
	}

	// The provider, unlike Cluster API, does not check the certificate's names.
	config.ServerName, config.Timeout = "localhost", 10*time.Second
	inner, err := kubernetes.NewForConfig(p.network.Route(config))
	if err != nil {
		return nil, err
	}
	if !v.Status.holds(controlPlaneInitialized) {
		if _, err := inner.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{}); err != nil {
			return nil, err
		}
		v.Status.pass(controlPlaneInitialized)
		v.Status.Initialized = true
	}

	secret, err := secrets.Get(ctx, v.Name+"-kubeconfig", metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: v.Name + "-kubeconfig"}}
		if p.Main.Load() {
			secret.Labels = map[string]string{clusterv1.ClusterNameLabel: v.Name}
		}
	} else if err != nil {
		return nil, err
	}
	secret.Data = map[string][]byte{"value": kubeconfig}
	if p.Main.Load() {
		secret.Type = clusterv1.ClusterSecretType
	}
	if missing {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: "manager"})
	}
	return inner, err
}
