package operate

import (
	"context"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

const policyCheck = "admission policies"

// policies names the bindings of the admission policies that a management cluster has.
type policies struct {
	validating, mutating []string
	// canMutate says that it serves MutatingAdmissionPolicies.
	canMutate bool
}

func checkPolicies(ctx context.Context, host *kube.Client) Check {
	bindings := func(name string) (names []string, _ error) {
		kind := schema.GroupKind{Group: admissionv1.GroupName, Kind: name}
		version, err := host.FirstServed(ctx, kind, "v1", "v1beta1")
		if err != nil {
			return nil, err
		}
		keys, err := kube.ListKeys(ctx, host, kube.Key{GroupVersionKind: kind.WithVersion(version)}, "")
		for _, key := range keys {
			names = append(names, key.Name)
		}
		return names, err
	}
	validating, err := bindings("ValidatingAdmissionPolicyBinding")
	if err != nil {
		return check(policyCheck, Skipped, "%v", err)
	}
	mutating, err := bindings("MutatingAdmissionPolicyBinding")
	if err != nil && !errors.Is(err, kube.ErrNotServed) {
		return check(policyCheck, Skipped, "%v", err)
	}
	return policies{validating, mutating, err == nil}.assess()
}

func (p policies) assess() Check {
	lacks := func(names []string, suffix string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, suffix) })
	}
	const services = "a LoadBalancer or NodePort Service is refused unless it is applied server-side"
	var faults []string
	if lacks(p.validating, ".external-ips") {
		faults = append(faults, "a workspace can intercept the cluster's traffic with a Service's externalIPs")
	}
	if lacks(p.validating, ".ingresses") || lacks(p.validating, ".backends") {
		faults = append(faults, "a template with an ingresses block cannot start")
	}
	if p.canMutate && lacks(p.mutating, ".services") {
		faults = append(faults, services)
	}
	switch {
	case len(faults) > 0:
		return check(policyCheck, Warning, "some are missing, so %s", strings.Join(faults, ", and ")).mend("Install or upgrade the Helm chart.")
	case !p.canMutate:
		return check(policyCheck, Warning, "the cluster has no MutatingAdmissionPolicies, so in a workspace %s", services).
			mend("Upgrade it to Kubernetes 1.36, or switch them on in 1.34 or 1.35. Then upgrade the Helm chart.")
	}
	return check(policyCheck, OK, "Services and Ingresses of workspaces are confined")
}

const networkCheck = "network"

func checkNetwork(ctx context.Context, host *kube.Client) Check {
	network, err := host.Network(ctx)
	if err != nil {
		return check(networkCheck, Failed, "cannot read the cluster's addresses: %v", err)
	}
	return assessNetwork(network)
}

// assessNetwork says how well the workspaces' NetworkPolicies can fit the cluster.
func assessNetwork(network kube.Network) Check {
	if len(network.Forbidden) > 0 {
		return check(networkCheck, Warning, "this account may not %s, so NetworkPolicies leave open any node or pod that has a public address",
			strings.Join(network.Forbidden, ", or ")).
			mend("Upgrade the Helm chart, whose rules are in deploy/provisionerd/rbac.")
	}
	c := check(networkCheck, OK, "NetworkPolicies open the API server's port %v, and close %d addresses of nodes and %d ranges of pods",
		network.APIPorts, len(network.Nodes), len(network.Pods))
	switch {
	case network.Cilium:
		return c.mend("Under Cilium, a resolver on the node needs the policy in docs/security.md.")
	case len(network.Pods) == 0:
		return c.mend("If pods have public IPv4 addresses, put their range into the templates' deny_cidrs.")
	}
	return c
}
