package vcluster

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (c *virtual) SurveySite(ctx context.Context, start *cluster.Start) error {
	if err := c.SurveyNetwork(ctx, start, c.Client); err != nil {
		return err
	}
	if err := c.SurveyQuota(ctx, start, c.Client, c.Build.Namespace); err != nil {
		return err
	}
	s := &starter{virtual: c, Start: start}
	s.findCoderServices(ctx)
	return nil
}

// SurveyAPIs also chooses the installer, and reads what else the Helm values depend on.
func (c *virtual) SurveyAPIs(ctx context.Context, start *cluster.Start) (err error) {
	s := &starter{virtual: c, Start: start}
	s.checkHostVersion(ctx)
	if err := s.readLoadBalancer(ctx); err != nil {
		return err
	}
	if err := s.surveyInstaller(ctx, s.Start); err != nil {
		return err
	}
	if s.Render.Site.OpenShift, err = s.Client.IsOpenShift(ctx); err != nil {
		return err
	}
	if err := cmp.Or(s.findStorageClasses(ctx), s.findMetricsServer(ctx)); err != nil {
		return err
	}
	if exposed := s.Spec.Cluster.Expose; exposed != nil && exposed.Type == spec.TLSRoute {
		route := schema.GroupKind{Group: expose.GatewayGroup, Kind: "TLSRoute"}
		s.Render.Site.TLSRouteVersion, err = s.Client.FirstServed(ctx, route, "v1", "v1alpha3", "v1alpha2")
	}
	return err
}

func (c *virtual) surveyInstaller(ctx context.Context, start *cluster.Start) error {
	_, err := c.Client.Discover(ctx, ProviderKind.GroupVersionKind())
	if err != nil && !errors.Is(err, kube.ErrNotServed) {
		return err
	}
	if c.chosen, err = chooseInstaller(c.Host.Options.Installer, c.Store.Record, err == nil); err != nil {
		return err
	}
	return c.installerNamed(c.chosen).survey(ctx, start)
}

func (s *starter) findStorageClasses(ctx context.Context) (err error) {
	s.Render.Site.StorageClasses, err = kube.List[storagev1.StorageClass](ctx, s.Client, kube.StorageClasses.Key("", ""), "")
	return s.tolerateForbidden(err, "storage classes")
}

// findMetricsServer goes by the registration, and not by whether it answers, since any change restarts the control plane.
func (s *starter) findMetricsServer(ctx context.Context) error {
	if !s.Spec.Cluster.VCluster.Metrics {
		return nil
	}
	type apiService struct {
		Spec struct {
			Service *render.ServiceReference `json:"service"`
		} `json:"spec"`
	}
	found, err := kube.Get[apiService](ctx, s.Client, kube.APIServices.Key("", "v1beta1.metrics.k8s.io"))
	if found == nil || found.Spec.Service == nil {
		return s.tolerateForbidden(err, "metrics")
	}
	site := &s.Render.Site
	site.MetricsServer = found.Spec.Service
	site.MetricsService, err = kube.Get[corev1.Service](ctx, s.Client, kube.Services.Key(site.MetricsServer.Namespace, site.MetricsServer.Name))
	if apierrors.IsForbidden(err) {
		return nil // The NetworkPolicy then goes by the usual name of its port.
	}
	return err
}

func (s *starter) tolerateForbidden(err error, shown string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	s.Report.TellOperatorf("Workspaces show no %s until provisionerd's Helm chart is upgraded: %v", shown, err)
	return nil
}

func (s *starter) checkHostVersion(ctx context.Context) {
	vcluster := s.Spec.Cluster.VCluster
	if !vcluster.BreaksOnNewerHosts() {
		return
	}
	// A version that cannot be read costs only the warning.
	version, _ := s.Client.Version(ctx)
	if warning := vcluster.HostWarning(version); warning != "" {
		s.Report.Warnf("%s", warning)
	}
}

// findCoderServices learns where Coder is, if a vcluster's own DNS cannot say.
func (s *starter) findCoderServices(ctx context.Context) {
	found := map[string][]netip.Addr{}
	for _, location := range s.Render.CoderURLs() {
		name := render.ServiceHost(location)
		if name == "" {
			continue
		}
		if found[name] = cluster.Lookup(ctx, name); len(found[name]) == 0 {
			s.Report.Warnf("Coder's URL names the Service %s, which neither the provisioner nor the workspace's own DNS can resolve. "+
				"Run the provisioner in the management cluster, or give Coder a URL that resolves everywhere.", name)
		}
	}
	s.Render.Site.CoderServices = found
}

// checkExternalIPs asks the host, in a dry run, whether it would accept what
// only an admission policy can forbid.
func (s *starter) checkExternalIPs(ctx context.Context) {
	if s.Spec.Cluster.Isolation.ExternalIPs {
		return
	}
	probe := kube.FromTyped("v1", "Service", &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Build.Namespace, Name: "external-ips-probe", Labels: spec.Labels(s.Build.LabelID())},
		Spec:       corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.1"}, Ports: []corev1.ServicePort{{Port: 443}}},
	})
	if _, err := s.Client.Create(ctx, kube.KeyOf(probe), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); passedPolicies(err) {
		s.Report.TellOperatorf("The management cluster accepts Services with externalIPs, with which a workspace can intercept its traffic. Install the admission policy of provisionerd's Helm chart.")
	}
}
