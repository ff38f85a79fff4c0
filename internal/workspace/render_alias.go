package workspace

import (
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// CoderService returns the host of Coder's access URL if that can only be a
// Service's name, and else nothing. Any other name may move while a pod runs.
func (b Build) CoderService() string {
	parsed, err := url.Parse(b.CoderURL)
	if err != nil {
		return ""
	}
	host := strings.ToLower(strings.TrimSuffix(parsed.Hostname(), "."))
	if !strings.HasSuffix(host, ".svc") && !strings.HasSuffix(host, ".svc.cluster.local") {
		return ""
	}
	return host
}

// withCoderAlias lets a pod in a vcluster find a Service of the management
// cluster. The chart's own ways would show it every Service, or need a ClusterRole.
func (r Renderer) withCoderAlias(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	name, aliases := r.Build.CoderService(), slices.Clone(template.Spec.HostAliases)
	if slices.ContainsFunc(aliases, func(alias corev1.HostAlias) bool { return slices.Contains(alias.Hostnames, name) }) {
		return template
	}
	for _, address := range r.Site.CoderService {
		// A pod's aliases are keyed by their address.
		if i := slices.IndexFunc(aliases, func(alias corev1.HostAlias) bool { return alias.IP == address.String() }); i >= 0 {
			aliases[i].Hostnames = slices.Concat(aliases[i].Hostnames, []string{name})
		} else {
			aliases = append(aliases, corev1.HostAlias{IP: address.String(), Hostnames: []string{name}})
		}
	}
	template.Spec.HostAliases = aliases
	return template
}
