package render

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyAServicesNameIsPinned(t *testing.T) {
	t.Parallel()
	for location, want := range map[string]string{
		"http://coder.coder.svc.cluster.local":       "coder.coder.svc.cluster.local",
		"https://Coder.dev.svc.cluster.local.:8443/": "coder.dev.svc.cluster.local",
		"http://coder.coder.svc":                     "coder.coder.svc",
		"https://coder.eu.svc.example.com":           "",
		"https://coder.example.com/a.svc":            "",
		"http://10.0.0.1":                            "",
		"%":                                          "",
	} {
		require.Equal(t, want, ServiceHost(location), location)
	}
}

func TestCoderAliasJoinsTheTemplatesOwn(t *testing.T) {
	t.Parallel()
	type aliases = []corev1.HostAlias
	alias := func(ip string, names ...string) corev1.HostAlias { return corev1.HostAlias{IP: ip, Hostnames: names} }
	const coder, address = "coder.coder.svc", "10.96.0.9"
	r := Renderer{Site: Site{CoderServices: map[string][]netip.Addr{coder: {netip.MustParseAddr(address)}}}}
	for name, c := range map[string]struct{ own, want aliases }{
		"none":             {nil, aliases{alias(address, coder)}},
		"another host":     {aliases{alias("10.0.0.1", "git")}, aliases{alias("10.0.0.1", "git"), alias(address, coder)}},
		"the same address": {aliases{alias(address, "git")}, aliases{alias(address, "git", coder)}},
		"the same name":    {aliases{alias("10.0.0.1", coder)}, aliases{alias("10.0.0.1", coder)}},
	} {
		template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostAliases: c.own}}
		before := template.DeepCopy()
		require.Equal(t, c.want, r.withCoderAliases(template).Spec.HostAliases, name)
		require.Equal(t, *before, template, "the spec is left as it was")
	}
}
