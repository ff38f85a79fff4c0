package vcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/expose"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	// routeGrace is how long a start waits for a route that is not accepted yet.
	// Its controller has had the whole start of the control plane already.
	routeGrace = 2 * time.Second
	// handshakeTimeout is what a start loses to an ingress controller that it cannot reach.
	handshakeTimeout = time.Second
)

// checkRoute says if the expose block's route was not accepted. The start goes
// on, since the agent and a tunnel do not need the route.
func (s *starter) checkRoute(ctx context.Context) error {
	exposed := s.Spec.Cluster.Expose
	if exposed == nil || exposed.Type == spec.LoadBalancer {
		return nil
	}
	key, deadline := kube.KeyOf(expose.Object(s.Render)), time.Now().Add(routeGrace)
	return s.Report.Step("wait", "route", func() error {
		for {
			problem, err := s.routeProblem(ctx, key, *exposed)
			if err != nil || problem == nil {
				return err
			}
			if time.Now().After(deadline) {
				s.Report.Note(key.String(), problem.Reason, problem.Remedy+" Until then, add --tunnel to `provisionerd kubeconfig`.")
				return nil
			}
			if err := kube.Pause(ctx, routeGrace/8); err != nil {
				return err
			}
		}
	})
}

func (s *starter) routeProblem(ctx context.Context, key kube.Key, exposed spec.Expose) (*expose.Problem, error) {
	live, err := s.Client.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if live == nil {
		return &expose.Problem{Reason: "something has deleted it", Remedy: "Start the workspace again."}, nil
	}
	switch exposed.Type {
	case spec.TLSRoute:
		route, err := kube.As[expose.TLSRouteStatus](live)
		if err != nil {
			return nil, err
		}
		return route.Problem(exposed), nil
	case spec.HTTPProxy:
		proxy, err := kube.As[expose.HTTPProxyStatus](live)
		if err != nil {
			return nil, err
		}
		return proxy.Problem(exposed), nil
	}
	return s.ingressProblem(ctx, live, exposed)
}

func (s *starter) ingressProblem(ctx context.Context, live *kube.Object, exposed spec.Expose) (*expose.Problem, error) {
	ingress, ingressErr := kube.As[networkingv1.Ingress](live)
	happened, eventsErr := kube.List[corev1.Event](ctx, s.Client, kube.Events.Key(s.Build.Namespace, ""), "")
	if err := errors.Join(ingressErr, eventsErr); err != nil {
		return nil, err
	}
	// Each controller has reasons of its own.
	var reasons []string
	for _, event := range happened {
		reasons = append(reasons, event.Reason)
	}
	status := expose.IngressStatus{Ingress: ingress, Event: await.LatestEvent(happened, ingress, reasons...)}
	handshake := expose.NoAnswer
	if address := status.Address(); address != "" {
		handshake = shakeHands(ctx, net.JoinHostPort(address, strconv.Itoa(int(exposed.Port))), status.Host(), s.inner.Server.CertificateAuthorityData)
	}
	return status.Problem(exposed, handshake), nil
}

// shakeHands asks a proxy for a host, and sees whose certificate comes back. It sends no credential.
func shakeHands(ctx context.Context, address, host string, authority []byte) expose.Handshake {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	conn, err := (&tls.Dialer{Config: &tls.Config{ServerName: host, RootCAs: roots}}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		return expose.ClusterAnswered
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return expose.OtherCertificate
	}
	return expose.NoAnswer
}

func (s *starter) needsLoadBalancerAddress() bool {
	exposed := s.Spec.Cluster.Expose
	return exposed != nil && exposed.Domain == ""
}

// loadBalancerAddress returns "" for a Service that has none yet.
func loadBalancerAddress(service *corev1.Service) string {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address := cmp.Or(ingress.Hostname, ingress.IP); address != "" {
			return address
		}
	}
	return ""
}

// readLoadBalancer learns the address that a load balancer has now. Without one, a placeholder stands until [starter.awaitLoadBalancer].
func (s *starter) readLoadBalancer(ctx context.Context) error {
	if !s.needsLoadBalancerAddress() {
		return nil
	}
	if s.Render.Site.LoadBalancerAddress = "load-balancer.invalid"; !s.Existed {
		return nil
	}
	service, err := kube.Get[corev1.Service](ctx, s.Client, kube.Services.Key(s.Build.Namespace, spec.ExposeName))
	if service != nil {
		s.Render.Site.LoadBalancerAddress = cmp.Or(loadBalancerAddress(service), s.Render.Site.LoadBalancerAddress)
	}
	return err
}

// awaitLoadBalancer learns the address that must go into the certificate.
func (s *starter) awaitLoadBalancer(ctx context.Context) error {
	if !s.needsLoadBalancerAddress() {
		return nil
	}
	key := kube.Services.Key(s.Build.Namespace, spec.ExposeName)
	view := kube.Watch[corev1.Service](s.Watcher, s.Client, key, "")
	events := kube.Watch[corev1.Event](s.Watcher, s.Client, kube.Events.Key(s.Build.Namespace, ""), "")
	defer view.Stop()
	defer events.Stop()
	return await.Until(ctx, s.Report, s.Watcher, "the load balancer's address", func() (await.Progress, error) {
		service := view.Get(key.Name)
		if service == nil {
			return await.Progress{}, nil
		}
		if address := loadBalancerAddress(service); address != "" {
			s.Render.Site.LoadBalancerAddress = address
			return await.Progress{Done: true}, nil
		}
		reason := "it has no address yet"
		if event := await.LatestEvent(events.All(), service, "SyncLoadBalancerFailed", "AllocationFailed"); event != nil {
			reason = event.Reason + ": " + event.Message
		}
		return await.Progress{Troubles: []await.Trouble{await.NewTrouble(report.Blocked, key.String(), reason, "Check that the management cluster provides load balancers.", await.Forever)}}, nil
	})
}
