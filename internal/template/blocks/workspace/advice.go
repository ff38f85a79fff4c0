package workspace

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Advise says what a template's kubernetes_* blocks mean here that they would not mean
// under Terraform. It is for the template's author, and so for a push alone.
func Advise(result *eval.Result, wanted *spec.Spec, layout spec.Layout) hcl.Diagnostics {
	a := &adviser{wanted: wanted, layout: layout}
	for _, pod := range wanted.Pods {
		if b := blockAt(result, pod.Address, &a.diags); pod.Written != nil {
			a.onPod(b, templatePath(b.instance), layout.Resolve(pod.Namespace), &pod.Template.Spec, ownReferences(pod))
		}
	}
	for _, manifest := range wanted.Manifests {
		if b := blockAt(result, manifest.Address, &a.diags); kubernetes.IsResource(b.instance.Block) {
			for _, object := range manifest.Placed() {
				a.onObject(b, object, manifest.Transient)
			}
		}
	}
	if isForTerraform(wanted) {
		a.onAddresses(result)
	}
	return a.diags[:min(len(a.diags), maxFindings)]
}

type adviser struct {
	wanted *spec.Spec
	layout spec.Layout
	diags  hcl.Diagnostics
}

// templatePath returns what goes before the path of a field of an agent's pod, to give that in the block's object.
func templatePath(in *eval.Instance) string {
	if strings.TrimSuffix(in.Block.Type, "_v1") == kubernetes.TypePrefix+"pod" {
		return ""
	}
	return "spec.template."
}

func (a *adviser) isVirtual() bool { return a.layout.Kind.Is().Virtual }

// hasUnseenObjects says that a release or a repository may bring what a pod names.
func (a *adviser) hasUnseenObjects() bool {
	return len(a.wanted.Releases) > 0 || slices.ContainsFunc(a.wanted.Manifests, func(m spec.Manifest) bool { return m.Git != nil })
}

func (a *adviser) onObject(b body, object *kube.Object, transient bool) {
	unsynced := func(kinds string) bool {
		return a.isVirtual() && a.wanted.Cluster.VCluster.Values.Get("sync.toHost."+kinds+".enabled") != true
	}
	switch kind := object.GetKind(); {
	case kind == kube.Claims.Name() && transient:
		b.warn("", "Claim goes at every stop", "It exists only while the workspace is started, so each stop deletes it with its files. To keep them, take start_count out of its count, and out of its module's.")
	case kind == kube.Namespaces.Name() && transient:
		b.warn("", "Namespace stays at a stop", "It exists only while the workspace is started, but may hold data, so no stop deletes it.")
	case kind == "Ingress" && a.wanted.Cluster.ConfinesIngresses() && a.wanted.Cluster.Ingresses == nil:
		b.warn("", "Ingress is not published", "The management cluster's ingress controller does not see into a vcluster. Use a coder_app, or add an ingresses block to the workspace_cluster.")
	case kind == "ServiceAccount":
		a.onAccount(b, object)
	case kind == "NetworkPolicy" && unsynced("networkPolicies"):
		b.warn("", "NetworkPolicy is not enforced", "Nothing enforces it inside a vcluster. The workspace_cluster's isolation block confines the whole workspace.")
	}
	if pods, ok := workload.Of(workload.Typed(object)); ok {
		a.onPod(b, strings.Join(append(pods.Path, ""), "."), object.GetNamespace(), &pods.Template.Spec, workload.References(&pods.Template.Spec))
	}
}

func (a *adviser) onPod(b body, prefix, namespace string, pod *corev1.PodSpec, refs []workload.Reference) {
	at := func(field string) string { return kubernetes.Locate(b.instance, prefix+"spec."+field) }
	if a.isVirtual() && !a.wanted.Cluster.VCluster.Spread {
		const advice = "Inside a vcluster this sees only the workspace's own pods, so it no longer spreads workspaces over nodes. To spread them, add vcluster { spread = true } to the workspace_cluster."
		if pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil {
			b.warn(at("affinity.podAntiAffinity"), "Anti-affinity means something else here", advice)
		} else if len(pod.TopologySpreadConstraints) > 0 {
			b.warn(at("topologySpreadConstraints"), "Spreading means something else here", advice)
		}
	}
	class := spec.Ref{Target: spec.TargetCluster, APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass", Namespace: corev1.NamespaceDefault, Name: pod.PriorityClassName}
	if a.isVirtual() && class.Name != "" && !strings.HasPrefix(class.Name, "system-") && !a.wanted.Declares(class) {
		b.warn(at("priorityClassName"), "Missing PriorityClass", "A vcluster does not have the management cluster's classes, and refuses a pod whose class it lacks. Remove the argument, or declare the class.")
	}
	if a.hasUnseenObjects() {
		return
	}
	for _, ref := range refs {
		if shared, _ := spec.AsShared(namespace, ref); !ref.Optional {
			a.onReference(b, ref.Kind, shared)
		}
	}
	for _, ref := range pod.ImagePullSecrets {
		shared := spec.Shared{Kind: spec.SharedSecret, Namespace: namespace, Name: ref.Name}
		if a.isVirtual() {
			shared.Kind = spec.SharedPullSecret
		}
		a.onReference(b, kube.Secrets.Name(), shared)
	}
}

func (a *adviser) onReference(b body, kind string, named spec.Shared) {
	ref := spec.Ref{Target: spec.TargetCluster, APIVersion: "v1", Kind: kind, Namespace: named.Namespace, Name: named.Name}
	_, isVolume := spec.FindVolume(a.wanted.Volumes, spec.Volume{Namespace: a.layout.Abbreviate(ref.Namespace), Name: ref.Name}.ID())
	isCopy := slices.ContainsFunc(a.wanted.Shared, func(copied spec.SharedCopy) bool { return copied.Ref() == ref })
	if a.wanted.Declares(ref) || isCopy || isVolume && kind == kube.Claims.Name() || kind == kube.ConfigMaps.Name() && ref.Name == "kube-root-ca.crt" {
		return
	}
	advice := "A claim of the management cluster cannot be shared. Declare one in the template."
	if named.Kind.ObjectKind() != "" {
		advice = "Declare it in the template. " + named.Advice()
	}
	b.warn("", "Missing "+kind, "The pod names the %s %s, which a new cluster does not have. %s", kind, ref.Name, advice)
}

// ReleaseFinding reports that a release's chart does not take its values. Unless that is certain, it is a warning.
func ReleaseFinding(result *eval.Result, release spec.Release, certain bool, reason string) hcl.Diagnostics {
	diag := blockAt(result, release.Address, nil).diagnostic(hcl.DiagError, "", "The chart would refuse this", "%s. Correct the values, or name the chart that they were written for.", reason)
	if !certain {
		diag.Severity, diag.Summary = hcl.DiagWarning, "The chart fails without a cluster"
	}
	return hcl.Diagnostics{diag}
}
