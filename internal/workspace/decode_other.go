package workspace

import (
	"maps"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// refuseForeign names the settings that mean nothing for a kind of cluster, so that none is silently ignored.
func refuseForeign(b body, kind Kind) {
	const virtualOnly = "Remove it; it applies to a vcluster alone."
	remedies := map[string]string{
		"expose": virtualOnly, "registry_mirror": virtualOnly,
		"image_pull_secret": "Remove it, and give the pod imagePullSecrets by its patch and a workspace_manifest.",
	}
	if kind != KindExisting {
		remedies["isolation"] = "Remove it; the cluster's owner administers it."
	}
	if kind == KindImported {
		remedies["management_cluster"] = "Remove it; an imported cluster needs none."
	}
	for _, name := range slices.Sorted(maps.Keys(remedies)) {
		if value := b.get(name); !value.IsNull() && (!value.Type().IsListType() || value.LengthInt() > 0) {
			b.invalid(name, "A cluster of the kind %s cannot use this. %s", kind, remedies[name])
		}
	}
}

func decodeOnStop(b body, kind Kind) OnStop {
	allowed := map[Kind][]OnStop{
		KindVCluster: {Sleep, Keep, Delete}, KindClusterAPI: {Keep, Delete}, KindExisting: {Keep}, KindImported: {Keep},
	}[kind]
	if b.text("on_stop") == "" {
		return allowed[0]
	}
	return choice(b, "on_stop", allowed...)
}

func decodeClusterAPI(b body) ClusterAPI {
	cluster := ClusterAPI{Version: choice(b, "api_version", "v1beta2", "v1beta1"), Labels: b.textMap("labels")}
	var err error
	switch cluster.Spec, err = b.mapping("spec"); {
	case err != nil:
		b.unreadable("spec", err, mappingRemedy)
	case cluster.Spec.get("topology") == nil && cluster.Spec.get("controlPlaneRef") == nil:
		b.invalid("spec", "Write the content of the Cluster's spec, with a topology or a controlPlaneRef.")
	}
	for _, key := range slices.Sorted(maps.Keys(cluster.Labels)) {
		b.valid("labels", key, validation.IsQualifiedName(key))
		b.valid("labels", cluster.Labels[key], validation.IsValidLabelValue(cluster.Labels[key]))
	}
	return cluster
}

func decodeExisting(b body, ctx Context) Login {
	login := Login{Namespace: givenNamespace(b, "namespace", ctx.Policy), Secret: b.text("secret"), Key: b.text("key"), Server: b.text("server")}
	b.valid("secret", login.Secret, validation.IsDNS1123Subdomain(login.Secret))
	if server, err := url.Parse(login.Server); login.Server != "" && (err != nil || server.Scheme != "https" || server.Host == "") {
		b.invalid("server", `This is not an HTTPS URL. Write one such as "https://team.vclusters:443".`)
	}
	if old := ctx.Record.Login; ctx.Record.Ran() && old != nil && (old.Namespace != login.Namespace || old.Secret != login.Secret) {
		b.fail("secret", clusterAtRisk, "The workspace's data is in the cluster of the Secret %s/%s, and cannot move. Restore it, or create a new workspace.", old.Namespace, old.Secret)
	}
	return login
}
