package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	addonsv1beta1 "sigs.k8s.io/cluster-api/api/addons/v1beta1" //nolint:staticcheck // It is served too.
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // It is served too.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterclass"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterresourceset"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterresourcesetbinding"
	topology "sigs.k8s.io/cluster-api/core/reconcilers/topology/cluster"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/core/webhooks/conversion"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const managerName = "cluster-api-controller-manager"

// runCAPI runs the part of Cluster API that has nothing to do with machines.
// Its own manager would do, but that cannot be kept to loopback.
func runCAPI(certDir, webhookPort string) error {
	ctrl.SetLogger(klog.Background())
	port, err := strconv.Atoi(webhookPort)
	if err != nil {
		return err
	}
	if err := feature.MutableGates.Set("ClusterTopology=true"); err != nil {
		return err
	}
	types := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, runtimev1.AddToScheme,
		clusterv1.AddToScheme, clusterv1beta1.AddToScheme, addonsv1.AddToScheme, addonsv1beta1.AddToScheme)
	if err := builder.AddToScheme(types); err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:        types,
		Metrics:       metrics.Options{BindAddress: "0"},
		Cache:         setup.ManagerCacheOptions(types, managerName, "", 10*time.Minute),
		Client:        setup.ManagerClientOptions(),
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: certDir}),
	})
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	if err := register(ctx, mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func register(ctx context.Context, mgr ctrl.Manager) error {
	workers := controller.Options{MaxConcurrentReconciles: 10}
	secrets, err := setup.CreateSecretCachingClient(mgr)
	if err != nil {
		return err
	}
	clusters, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: secrets,
		Cache:        setup.ClusterCacheCacheOptions(),
		Client:       setup.ClusterCacheClientOptions(managerName, 20, 30),
	}, workers)
	if err != nil {
		return err
	}
	payloads, err := cache.New(mgr.GetConfig(), cache.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	conversion.SetAPIVersionGetter(func(_ context.Context, kind schema.GroupKind) (string, error) {
		mapping, err := mgr.GetRESTMapper().RESTMapping(kind)
		if err != nil {
			return "", err
		}
		return mapping.GroupVersionKind.GroupVersion().String(), nil
	})
	client := mgr.GetClient()
	return errors.Join(
		mgr.Add(payloads),
		index.AddDefaultIndexes(ctx, mgr),
		(&cluster.Reconciler{Client: client, APIReader: mgr.GetAPIReader(), ClusterCache: clusters, RemoteConnectionGracePeriod: 50 * time.Second}).
			SetupWithManager(ctx, mgr, workers),
		(&clusterresourceset.Reconciler{Client: client, ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers, payloads),
		(&clusterresourcesetbinding.Reconciler{Client: client}).SetupWithManager(ctx, mgr, workers),
		(&clusterclass.Reconciler{Client: client}).SetupWithManager(ctx, mgr, workers),
		(&topology.Reconciler{Client: client, APIReader: mgr.GetAPIReader(), ClusterCache: clusters}).SetupWithManager(ctx, mgr, workers),
		(&admission.ClusterClass{Client: client}).SetupWebhookWithManager(mgr),
		(&admission.Cluster{Client: client, ClusterCacheReader: clusters}).SetupWebhookWithManager(mgr),
		(&admission.ClusterResourceSet{}).SetupWebhookWithManager(mgr),
		(&admission.ClusterResourceSetBinding{}).SetupWebhookWithManager(mgr),
	)
}
