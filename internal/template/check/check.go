// Package check says, with no cluster, what Kubernetes would say of an object. It uses
// the API server's own libraries where they are published. docs/templates.md lists what it finds.
package check

import (
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

// Finding is one thing that is wrong with an object.
type Finding struct {
	// Field is a path such as spec.containers[0].image, and empty for the whole object.
	Field   string
	Problem string
	Remedy  string
	// Refused says that the API server is certain to refuse the object.
	Refused bool
	// UnknownField says that Helm would drop the field, where a server-side apply is refused.
	UnknownField bool
	// Insecure says that Pod Security keeps the pod from running.
	Insecure bool
}

// String returns the finding as sentences.
func (f Finding) String() string {
	problem := strings.TrimSuffix(f.Problem, ".") + ". " + f.Remedy
	if f.Field == "" {
		return problem
	}
	return f.Field + ": " + problem
}

// Cluster is what is known of the cluster that objects are for.
type Cluster struct {
	// Oldest and Newest bound its version of Kubernetes. Each is nil if there is no such bound.
	Oldest, Newest *version.Version
	// PodSecurity is the level that its pods must meet, or empty.
	PodSecurity string
	// EnforcesAtCreate says that its API server refuses a Pod that does not meet the level. A vcluster accepts it, and never runs it.
	EnforcesAtCreate bool
}

// libraryVersion is the version of Kubernetes whose types this program has.
var libraryVersion = version.MajorMinor(1, 36)

// isKnown says that the cluster can have no field or kind that this program lacks.
func (c Cluster) isKnown() bool {
	return c.Newest != nil && libraryVersion.AtLeast(version.MajorMinor(c.Newest.Major(), c.Newest.Minor()))
}

func (c Cluster) isAtLeast(major, minor uint) bool {
	return c.Oldest != nil && c.Oldest.AtLeast(version.MajorMinor(major, minor))
}

// longestQuoted is the length of the longest value that a finding repeats.
const longestQuoted = 80

type findings []Finding

func (f *findings) refuse(path *field.Path, remedy, format string, args ...any) {
	*f = append(*f, Finding{Field: pathOf(path), Problem: fmt.Sprintf(format, args...), Remedy: remedy, Refused: true})
}

func (f *findings) warn(path *field.Path, remedy, format string, args ...any) {
	*f = append(*f, Finding{Field: pathOf(path), Problem: fmt.Sprintf(format, args...), Remedy: remedy})
}

// add takes what one of Kubernetes' validators has found.
func (f *findings) add(errs field.ErrorList, remedy string) {
	for _, err := range errs {
		if text, ok := err.BadValue.(string); !ok || len(text) > longestQuoted {
			err.BadValue = field.OmitValueType{}
		}
		// The regular expression only repeats what the sentence before it says.
		body, _, _ := strings.Cut(err.ErrorBody(), " (e.g. ")
		*f = append(*f, Finding{Field: err.Field, Problem: body, Remedy: remedy, Refused: true})
	}
}

// invalid takes what a validator of one text has found.
func (f *findings) invalid(path *field.Path, value string, problems []string, remedy string) {
	if len(problems) > 0 {
		f.add(field.ErrorList{field.Invalid(path, value, problems[0])}, remedy)
	}
}

// asWarnings is for an object that the API server may accept all the same.
func (f findings) asWarnings() findings {
	for i := range f {
		f[i].Refused = false
	}
	return f
}

func pathOf(path *field.Path) string {
	if path == nil {
		return ""
	}
	return path.String()
}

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
		Field:    pathOf(at.Child("spec")),
		Problem:  "the Pod Security level " + string(level) + " keeps this pod from running: " + newest.ForbiddenDetail(),
		Remedy:   `Remove that, or set pod_security = "privileged" in the workspace_cluster's isolation block, which lets the workspace's owner take over a node.`,
		Insecure: true,
		Refused:  !verdict(api.MajorMinorVersion(1, 30)).Allowed,
	}}
}
