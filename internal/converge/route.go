package converge

import (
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
	"github.com/coder-vcluster/provisionerd/internal/workspace"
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
func (s *starter) checkRoute(ctx context.Context, expose workspace.Expose) error {
	key := kube.KeyOf(s.render.Exposure())
	for deadline := time.Now().Add(routeGrace); ; {
		problem, err := s.routeProblem(ctx, key, expose)
		if err != nil || problem == nil {
			return err
		}
		if time.Now().After(deadline) {
			s.unapplied(key.String(), problem.Reason, problem.Remedy+" Until then, add --tunnel to `provisionerd kubeconfig`.")
			return nil
		}
		if err := kube.Pause(ctx, routeGrace/8); err != nil {
			return err
		}
	}
}

func (s *starter) routeProblem(ctx context.Context, key kube.Key, expose workspace.Expose) (*workspace.RouteProblem, error) {
	live, err := s.client.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if live == nil {
		return &workspace.RouteProblem{Reason: "something has deleted it", Remedy: "Start the workspace again."}, nil
	}
	switch expose.Type {
	case workspace.TLSRoute:
		route, err := kube.As[workspace.TLSRouteStatus](live)
		if err != nil {
			return nil, err
		}
		return route.Problem(expose), nil
	case workspace.HTTPProxy:
		proxy, err := kube.As[workspace.HTTPProxyStatus](live)
		if err != nil {
			return nil, err
		}
		return proxy.Problem(expose), nil
	}
	return s.ingressProblem(ctx, live, expose)
}

func (s *starter) ingressProblem(ctx context.Context, live *kube.Object, expose workspace.Expose) (*workspace.RouteProblem, error) {
	ingress, ingressErr := kube.As[networkingv1.Ingress](live)
	happened, eventsErr := kube.List[corev1.Event](ctx, s.client, events.key(s.namespace, ""), "")
	if err := errors.Join(ingressErr, eventsErr); err != nil {
		return nil, err
	}
	// Each controller has reasons of its own.
	var reasons []string
	for _, event := range happened {
		reasons = append(reasons, event.Reason)
	}
	status := workspace.IngressStatus{Ingress: ingress, Event: latest(happened, ingress, reasons...)}
	handshake := workspace.NoAnswer
	if address := status.Address(); address != "" {
		handshake = shakeHands(ctx, net.JoinHostPort(address, strconv.Itoa(int(expose.Port))), status.Host(), s.inner.server.CertificateAuthorityData)
	}
	return status.Problem(expose, handshake), nil
}

// shakeHands asks a proxy for a host, and sees whose certificate comes back. It sends no credential.
func shakeHands(ctx context.Context, address, host string, authority []byte) workspace.Handshake {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	conn, err := (&tls.Dialer{Config: &tls.Config{ServerName: host, RootCAs: roots}}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		return workspace.ClusterAnswered
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return workspace.OtherCertificate
	}
	return workspace.NoAnswer
}
