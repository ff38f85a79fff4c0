package render

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CoderURLs returns where the workspace's pods find Coder: at its access URL, and
// wherever a provider block sends an agent.
func (r Renderer) CoderURLs() []string {
	urls := []string{r.Build.CoderURL}
	for _, pod := range r.Spec.Pods {
		if pod.CoderURL != "" && !slices.Contains(urls, pod.CoderURL) {
			urls = append(urls, pod.CoderURL)
		}
	}
	return urls
}

// ServiceHost returns the host of a URL if that can only be a Service's name,
// and else nothing. Any other name may move while a pod runs.
func ServiceHost(location string) string {
	parsed, err := url.Parse(location)
	if err != nil {
		return ""
	}
	host := strings.ToLower(strings.TrimSuffix(parsed.Hostname(), "."))
	if !strings.HasSuffix(host, ".svc") && !strings.HasSuffix(host, ".svc.cluster.local") {
		return ""
	}
	return host
}

// withCoderAliases lets a pod in a vcluster find Coder's Services in the management
// cluster. The chart's own ways would show it every Service, or need a ClusterRole.
func (r Renderer) withCoderAliases(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	for _, name := range slices.Sorted(maps.Keys(r.Site.CoderServices)) {
		template.Spec.HostAliases = withAlias(template.Spec.HostAliases, name, r.Site.CoderServices[name])
	}
	return template
}

// withAlias leaves alone a name that the template has given an address.
func withAlias(aliases []corev1.HostAlias, name string, addresses []netip.Addr) []corev1.HostAlias {
	if slices.ContainsFunc(aliases, func(alias corev1.HostAlias) bool { return slices.Contains(alias.Hostnames, name) }) {
		return aliases
	}
	aliases = slices.Clone(aliases)
	for _, address := range addresses {
		// A pod's aliases are keyed by their address.
		if i := slices.IndexFunc(aliases, func(alias corev1.HostAlias) bool { return alias.IP == address.String() }); i >= 0 {
			aliases[i].Hostnames = slices.Concat(aliases[i].Hostnames, []string{name})
		} else {
			aliases = append(aliases, corev1.HostAlias{IP: address.String(), Hostnames: []string{name}})
		}
	}
	return aliases
}
