package workspace

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/blocks/kubernetes"
	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// maxFindings is how many errors [Check] reports, and how many warnings.
const maxFindings = 25

// Check finds what a cluster would refuse of a spec, or accept and never run. It is for a
// start alone, so that none of this can keep a workspace from stopping. files are the template's.
func Check(result *eval.Result, r render.Renderer, files fs.FS, documents document.Reader) hcl.Diagnostics {
	c := newChecker(result, r)
	c.files, c.documents = files, documents
	c.checkCluster()
	c.checkQuota()
	for _, pod := range r.Spec.Pods {
		c.checkPod(pod)
	}
	c.checkClaims()
	c.checkManifests()
	return c.finish()
}

func newChecker(result *eval.Result, r render.Renderer) *checker {
	c := &checker{Renderer: r, result: result, count: map[hcl.DiagnosticSeverity]int{}}
	c.cluster = c.blockAt(r.Spec.Cluster.Address)
	return c
}

func (c *checker) finish() hcl.Diagnostics {
	for _, severity := range []hcl.DiagnosticSeverity{hcl.DiagError, hcl.DiagWarning} {
		if more := c.count[severity] - maxFindings; more > 0 {
			c.cluster.warn("", "More findings", "%d more like these are left out. Mend those above to see them.", more)
		}
	}
	return c.diags
}

type checker struct {
	render.Renderer
	result    *eval.Result
	files     fs.FS
	documents document.Reader
	cluster   body
	diags     hcl.Diagnostics
	count     map[hcl.DiagnosticSeverity]int
}

func (c *checker) blockAt(address string) body { return blockAt(c.result, address, &c.diags) }

// diagnose describes a finding about an object that an argument makes.
func (c *checker) diagnose(b body, argument, object string, f check.Finding, also ...origin) *hcl.Diagnostic {
	severity, summary := hcl.DiagWarning, "Likely mistake"
	if f.Refused {
		severity, summary = hcl.DiagError, "Kubernetes would refuse this"
	}
	also = append(slices.Clip(also), origin{b.instance, argument})
	diag := b.diagnostic(severity, argument, summary, "%s: %s", object, f)
	diag.Extra = extra{origins: also}
	if f.Insecure {
		diag.Extra = extra{origins: append(also, origin{c.cluster.instance, "isolation.pod_security"}), insecure: true}
	}
	return diag
}

// InsecurePods checks an evaluation in which the parameters are unknown. Whatever depends on one is then left out of
// the pods, so an agent's pod that Pod Security still refuses is refused with any answers.
func InsecurePods(result *eval.Result, r render.Renderer, files fs.FS) hcl.Diagnostics {
	c := newChecker(result, r)
	if isolation, _ := c.cluster.instance.Value.UnmarkDeep(); !isolation.GetAttr("isolation").IsKnown() ||
		!isolation.GetAttr("isolation").IsNull() && !isolation.GetAttr("isolation").GetAttr("pod_security").IsKnown() {
		return nil
	}
	c.files = files
	for _, pod := range r.Spec.Pods {
		c.checkPod(pod)
	}
	return slices.DeleteFunc(c.diags, func(diag *hcl.Diagnostic) bool { return diag.Severity != hcl.DiagError || !IsInsecurePod(diag) })
}

// IsInsecurePod says that a diagnostic is about Pod Security.
func IsInsecurePod(diag *hcl.Diagnostic) bool {
	found, _ := hcl.DiagnosticExtra[extra](diag)
	return found.insecure
}

// add reports a diagnostic unless there are too many, and says whether it did.
func (c *checker) add(diag *hcl.Diagnostic) bool {
	if c.count[diag.Severity]++; c.count[diag.Severity] > maxFindings {
		return false
	}
	c.diags = append(c.diags, diag)
	return true
}

func (c *checker) report(b body, argument, object string, f check.Finding, also ...origin) {
	c.add(c.diagnose(b, argument, object, f, also...))
}

// target describes the cluster that the objects of a target go to.
func (c *checker) target(target spec.Target) check.Cluster {
	cluster := c.Spec.Cluster
	switch {
	case target == spec.TargetHost:
		return check.Cluster{Oldest: version.MajorMinor(1, 30), PodSecurity: cluster.Isolation.PodSecurity, EnforcesAtCreate: true}
	case cluster.Kind.Is().Virtual:
		exact := version.MustParseGeneric(cluster.VCluster.KubernetesVersion)
		return check.Cluster{Oldest: exact, Newest: exact, PodSecurity: cluster.Isolation.PodSecurity}
	case cluster.Kind.Is().Confined && !cluster.Kind.Is().OwnerApplied:
		return check.Cluster{PodSecurity: cluster.Isolation.PodSecurity, EnforcesAtCreate: true}
	}
	return check.Cluster{}
}

func (c *checker) checkPod(pod spec.Pod) {
	b := c.blockAt(pod.Address)
	for _, f := range c.target(spec.TargetCluster).AgentPod(&pod.Template) {
		// A start of an imported cluster only prints a command, and so never failed on this.
		f.Refused = f.Refused && c.Build.Managed()
		if pod.Written != nil {
			c.report(b, kubernetes.Locate(b.instance, templatePath(b.instance)+f.Field), "Pod "+pod.Name, f, origin{b.instance, ""})
			continue
		}
		argument := argumentOf(pod, f.Field)
		if _, written := b.instance.Ranges[argument]; !written {
			argument = "patch"
		}
		if diag := c.diagnose(b, argument, "Pod "+pod.Name, f, origin{b.instance, "patch"}); c.add(diag) && argument == "patch" {
			c.sourceOf(b, "patch").locate(diag, "", "", "", f.Field)
		}
	}
}

// checkClaims checks the volumes that the template writes as objects.
func (c *checker) checkClaims() {
	for _, volume := range c.Spec.Volumes {
		if volume.Written == nil {
			continue
		}
		b, claim := c.blockAt(volume.Address), c.Claim(volume)
		for _, f := range c.target(spec.TargetCluster).Object(claim) {
			c.report(b, kubernetes.Locate(b.instance, f.Field), "PersistentVolumeClaim "+volume.Name, f)
		}
	}
}

// argumentOf returns the argument that may have set a field of an agent's pod.
func argumentOf(pod spec.Pod, field string) string {
	agent := slices.IndexFunc(pod.Template.Spec.Containers, func(c corev1.Container) bool { return c.Name == spec.AgentContainer })
	inAgent, _ := strings.CutPrefix(field, fmt.Sprintf("spec.containers[%d].", agent))
	for prefix, argument := range map[string]string{"image": "image", "resources.limits": "limits", "resources.requests": "requests"} {
		if inAgent == prefix || strings.HasPrefix(inAgent, prefix+"[") {
			return argument
		}
	}
	if strings.HasSuffix(field, ".subPath") || strings.HasPrefix(field, "spec.volumes") && strings.HasSuffix(field, "].name") {
		return "mount"
	}
	return "patch"
}
