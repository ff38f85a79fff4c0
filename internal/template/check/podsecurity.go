package check

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

var evaluator = sync.OnceValue(func() policy.Evaluator {
	made, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(err)
	}
	return made
})

// podSecurity is certain of a refusal only if the rules of the oldest supported Kubernetes and of
// the newest agree on it. Which rules apply depends on the management cluster's version.
func (c Cluster) podSecurity(at *field.Path, template *corev1.PodTemplateSpec) findings {
	level, err := api.ParseLevel(c.PodSecurity)
	if err != nil {
		return nil
	}
	verdict := func(version api.Version) policy.AggregateCheckResult {
		return policy.AggregateCheckResults(evaluator().EvaluatePod(api.LevelVersion{Level: level, Version: version}, &template.ObjectMeta, &template.Spec))
	}
	newest := verdict(api.LatestVersion())
	if newest.Allowed {
		return nil
	}
	return findings{{
		Field:   pathOf(at.Child("spec")),
		Problem: "the Pod Security level " + string(level) + " keeps this pod from running: " + newest.ForbiddenDetail(),
		Remedy:  `Remove that, or set pod_security = "privileged" in the workspace_cluster's isolation block, which lets the workspace's owner take over a node.`,
		Refused: !verdict(api.MajorMinorVersion(1, 30)).Allowed,
	}}
}
