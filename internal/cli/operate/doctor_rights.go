package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/deploy"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// A right is one verb on one resource.
type right struct{ verb, group, resource, name string }

func (r right) String() string {
	return strings.TrimSpace(r.verb + " " + strings.TrimSuffix(r.resource+"."+r.group, ".") + " " + r.name)
}

func rightsOf(rules []rbacv1.PolicyRule) (rights []right) {
	for _, rule := range rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					for _, name := range names {
						rights = append(rights, right{verb, group, resource, name})
					}
				}
			}
		}
	}
	return rights
}

func (r right) covers(other right) bool {
	matches := func(own, wanted string) bool { return own == wanted || own == rbacv1.VerbAll }
	return matches(r.verb, other.verb) && matches(r.group, other.group) && matches(r.resource, other.resource) && (r.name == "" || r.name == other.name)
}

// checkRights compares the account's rights with those of the chart.
func checkRights(ctx context.Context, host *kube.Client, role string, builtIn bool) Check {
	const name = "RBAC"
	missing, err := missingRights(ctx, host, role, builtIn)
	switch {
	case err != nil:
		return check(name, Failed, "%v", err).mend("Install the Helm chart, and check --workspace-role.")
	case len(missing) > 0:
		shown := strings.Join(missing[:min(len(missing), 8)], ", ")
		if len(missing) > 8 {
			shown += fmt.Sprintf(" and %d more", len(missing)-8)
		}
		return check(name, Failed, "missing: %s", shown).
			mend("Install or upgrade the Helm chart, whose rules are in deploy/provisionerd/rbac, and check --workspace-role.")
	}
	return check(name, OK, "this account has all the rights that builds need")
}

func missingRights(ctx context.Context, host *kube.Client, role string, builtIn bool) ([]string, error) {
	everywhere, inWorkspaces, rulesErr := deploy.Rules(role)
	installer, err := deploy.InstallerRules()
	if err := errors.Join(rulesErr, err); err != nil {
		return nil, err
	}
	if builtIn {
		inWorkspaces = append(inWorkspaces, installer...)
	}
	// Builds work without these, so other checks only warn of them.
	everywhere = slices.DeleteFunc(everywhere, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains([]string{"projects", "services", "endpointslices", "persistentvolumes", "nodes", "ippools", "apiservices", "validatingadmissionpolicybindings"}, rule.Resources[0])
	})
	if role == "" {
		everywhere = slices.DeleteFunc(everywhere, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.APIGroups, rbacv1.GroupName) })
		return denied(ctx, host, rightsOf(append(everywhere, inWorkspaces...)))
	}
	missing, err := denied(ctx, host, rightsOf(everywhere))
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	found, err := kube.Get[rbacv1.ClusterRole](ctx, host, kube.Key{GroupVersionKind: rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), Name: role})
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, errors.New("there is no ClusterRole " + role)
	}
	granted := rightsOf(found.Rules)
	for _, needed := range rightsOf(inWorkspaces) {
		if !slices.ContainsFunc(granted, func(r right) bool { return r.covers(needed) }) {
			missing = append(missing, needed.String()+" in ClusterRole "+role)
		}
	}
	return missing, nil
}

// denied asks the API server which of these rights the account lacks cluster-wide.
func denied(ctx context.Context, host *kube.Client, rights []right) ([]string, error) {
	missing := make([]string, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, r := range rights {
		group.Go(func() error {
			resource, subresource, _ := strings.Cut(r.resource, "/")
			review := kube.FromTyped(authorizationv1.SchemeGroupVersion.String(), "SelfSubjectAccessReview", &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: r.verb, Group: r.group, Resource: resource, Subresource: subresource, Name: r.name,
				}},
			})
			answer, err := host.Create(ctx, kube.KeyOf(review), review, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			verdict, err := kube.As[authorizationv1.SelfSubjectAccessReview](answer)
			if err == nil && !verdict.Status.Allowed {
				missing[i] = r.String()
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(missing, func(s string) bool { return s == "" }), err
}
