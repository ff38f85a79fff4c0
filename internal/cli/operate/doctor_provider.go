package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

const (
	installProviders = "Set --installer builtin, which needs neither Cluster API nor the provider, or install both as in docs/clusters.md."

	// The names that clusterctl labels the controllers with.
	coreProvider     = "cluster-api"
	vclusterProvider = "infrastructure-vcluster"

	// deletedImage is the sidecar of the provider's last release, v0.2.2. It only guards the metrics.
	deletedImage = "gcr.io/kubebuilder/kube-rbac-proxy"
	// contractEnds is the minor version in which Cluster API plans to drop the v1beta1 contract.
	contractEnds = 16

	controllersCheck = "controllers"
	limitsCheck      = "provider limits"
)

// checkControllers finds the controllers by the label that clusterctl gives them.
// Without withProvider it checks only Cluster API's own.
func checkControllers(ctx context.Context, host *kube.Client, withProvider bool) []Check {
	deployments, err := kube.List[appsv1.Deployment](ctx, host, kube.Key{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("Deployment")}, clusterv1.ProviderNameLabel)
	if err != nil {
		skipped := check(controllersCheck, Skipped, "%v", err)
		if apierrors.IsForbidden(err) {
			skipped = check(controllersCheck, Skipped, "this account may not list Deployments, and builds do not need to").
				mend("Run the doctor with an administrator's kubeconfig too.")
		}
		if !withProvider {
			return []Check{skipped}
		}
		return []Check{skipped, checkProviderLimits(nil, nil, false)}
	}
	labelled := func(provider string) *appsv1.Deployment {
		if i := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.Labels[clusterv1.ProviderNameLabel] == provider }); i >= 0 {
			return deployments[i]
		}
		return nil
	}
	core, provider := labelled(coreProvider), labelled(vclusterProvider)
	if !withProvider {
		return []Check{checkController(coreProvider, core)}
	}
	// Without the right to list nodes, the limit on arm64 is only named.
	armNodes, _ := host.List(ctx, kube.Key{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Node")}, corev1.LabelArchStable+"=arm64")
	return []Check{checkController(coreProvider, core), checkController(vclusterProvider, provider), checkProviderLimits(core, provider, len(armNodes) > 0)}
}

// checkController takes nil for a Deployment that was not found.
func checkController(provider string, d *appsv1.Deployment) Check {
	if d == nil {
		return check(controllersCheck, Warning, "no Deployment has the label %s=%s", clusterv1.ProviderNameLabel, provider).
			mend("Check that the controller runs in another way, or install it again with clusterctl.")
	}
	name, available := "Deployment "+d.Namespace+"/"+d.Name, d.Status.AvailableReplicas > 0
	for _, container := range d.Spec.Template.Spec.Containers {
		if strings.HasPrefix(container.Image, deletedImage) {
			status := Failed
			if available {
				status = Warning // A node still has the image.
			}
			return check(controllersCheck, status, "%s uses the image %s, which was deleted from its registry", name, container.Image).
				mend("That container only guards the metrics. Remove it: `%s`.", patchPod(d, fmt.Sprintf(`{"containers":[{"name":%q,"$patch":"delete"}]}`, container.Name)))
		}
		if slices.ContainsFunc(container.Args, func(arg string) bool { return strings.Contains(arg, "ClusterResourceSet=false") }) {
			return check(controllersCheck, Failed, "%s has the feature gate ClusterResourceSet=false", name).
				mend("Set it to true in the container's --feature-gates.")
		}
	}
	if !available {
		return check(controllersCheck, Failed, "%s has no available pod", name).
			mend("See why with `kubectl --namespace %s describe deployment,pods`.", d.Namespace)
	}
	return check(controllersCheck, OK, "%s is available", name)
}

// checkProviderLimits names where the vcluster provider does not work, and warns if
// that is here. Either Deployment may be nil.
func checkProviderLimits(core, provider *appsv1.Deployment, hasARMNodes bool) Check {
	var reached, remedies []string
	if provider != nil && hasARMNodes && provider.Spec.Template.Spec.NodeSelector[corev1.LabelArchStable] != "amd64" {
		reached = append(reached, "the provider may run on an arm64 node, where the amd64 Helm in its image cannot install a cluster")
		remedies = append(remedies, fmt.Sprintf("Keep it on an amd64 node: `%s`.", patchPod(provider, `{"nodeSelector":{"kubernetes.io/arch":"amd64"}}`)))
	}
	running := imageVersion(core)
	if running != nil && running.AtLeast(version.MajorMinor(1, contractEnds)) {
		reached = append(reached, fmt.Sprintf("Cluster API is at %s, and planned to drop the provider's v1beta1 contract in 1.%d", running, contractEnds))
		remedies = append(remedies, fmt.Sprintf("If clusters do not come up, use Cluster API 1.%d.", contractEnds-1))
	}
	if len(reached) > 0 {
		return check(limitsCheck, Warning, "%s", strings.Join(reached, "; ")).mend("%s", strings.Join(remedies, " "))
	}
	status := OK
	if provider == nil || running == nil {
		status = Skipped
	}
	return check(limitsCheck, status, "the vcluster provider needs an amd64 node, and Cluster API before 1.%d, which plans to drop its v1beta1 contract", contractEnds)
}

// imageVersion returns the version in the tag of a controller's image, or nil.
func imageVersion(d *appsv1.Deployment) *version.Version {
	if d == nil || len(d.Spec.Template.Spec.Containers) == 0 {
		return nil
	}
	image, _, _ := strings.Cut(d.Spec.Template.Spec.Containers[0].Image, "@")
	parsed, _ := version.ParseSemantic(image[strings.LastIndex(image, ":")+1:])
	return parsed
}

// patchPod returns the command that changes the spec of a Deployment's pods.
func patchPod(d *appsv1.Deployment, spec string) string {
	return fmt.Sprintf(`kubectl --namespace %s patch deployment %s --patch '{"spec":{"template":{"spec":%s}}}'`, d.Namespace, d.Name, spec)
}
