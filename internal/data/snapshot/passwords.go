package snapshot

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/kube/workload"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// A database keeps the password that it was made with in its files. One that the template generates is another
// in each workspace, and only the template can change it. So a restore finds out whether it differs, and says so.

// Password notes a value that the template gave to a pod that mounts a claim.
type Password struct {
	// Claim is NAMESPACE/NAME.
	Claim string `json:"claim"`
	// Holder is the Secret, the ConfigMap or the workload that has the value, under the name Entry.
	Holder spec.Ref `json:"holder"`
	Entry  string   `json:"entry"`
	// Check is 16 bits of the value's digest. They show that a value is another, and cannot confirm a guess.
	Check string `json:"check"`
}

var (
	passwordName    = regexp.MustCompile(`(?i)passw|(^|[_.-])(pass|pwd)$`)
	certificateName = regexp.MustCompile(`\.crt$|^tls\.key$`)
)

func checkOf(value string) string { return spec.Digest(value)[:4] }

// passwordsIn returns those of an object's entries or variables that may be passwords. Any entry
// of a Secret may be, except in an agent's, which has all its variables.
func passwordsIn(holder *kube.Object) map[string]string {
	found := entries(holder)
	if pods, ok := workload.Of(workload.Typed(holder)); ok {
		for _, container := range pods.Template.Spec.Containers {
			for _, variable := range container.Env {
				found[variable.Name] = variable.Value
			}
		}
	}
	anyEntry := is(holder, kube.Secrets) && holder.GetLabels()[spec.LabelPod] == ""
	maps.DeleteFunc(found, func(name, value string) bool {
		return value == "" || certificateName.MatchString(name) || !anyEntry && !passwordName.MatchString(name)
	})
	return found
}

// passwordsOf returns what the template has given to the pods that mount some claims.
func passwordsOf(claims, all []*kube.Object, made makers) (found []Password) {
	known := byKey(all)
	for _, object := range all {
		for _, pod := range podSpecs(object) {
			holders := []*kube.Object{object}
			for _, ref := range workload.References(&pod) {
				holders = append(holders, known[kube.KindOf("v1", ref.Kind).Key(object.GetNamespace(), ref.Name)])
			}
			for _, claim := range claims {
				if claim.GetNamespace() == object.GetNamespace() && workload.Mounts(&pod, claim.GetName()) {
					found = appendPasswords(found, claim, holders, made)
				}
			}
		}
	}
	return found
}

func appendPasswords(found []Password, claim *kube.Object, holders []*kube.Object, made makers) []Password {
	for _, holder := range holders {
		if holder == nil || !slices.Contains([]maker{byTemplate, byTemplateRelease}, made.of(holder)) {
			continue
		}
		values := passwordsIn(holder)
		for _, entry := range slices.Sorted(maps.Keys(values)) {
			if next := (Password{nameOf(claim), spec.RefTo("", holder), entry, checkOf(values[entry])}); !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found
}

// holderKey returns the name that a password's holder has in this workspace.
func (p *Plan) holderKey(password Password) kube.Key {
	ref := password.Holder
	return kube.KindOf(ref.APIVersion, ref.Kind).Key(p.placedNamespace(ref.Namespace), p.placedName(ref.Name))
}

// chosenPasswords returns those of the claims whose files are restored.
func (p *Plan) chosenPasswords(choice Choice) []Password {
	return slices.DeleteFunc(slices.Clone(p.archive.Passwords), func(password Password) bool {
		return !slices.ContainsFunc(p.archive.Claims, func(claim *kube.Object) bool { return nameOf(claim) == password.Claim && choice.hasFiles(claim) })
	})
}

// comparePasswords warns of those that are others in this workspace. It follows the choice of the objects.
func (p *Plan) comparePasswords(passwords []Password, live map[kube.Key]*kube.Object) {
	claims, differing := map[kube.Key][]string{}, map[kube.Key][]string{}
	var holders []kube.Key
	for _, password := range passwords {
		key := p.holderKey(password)
		if live[key] == nil {
			continue
		}
		if value, has := passwordsIn(live[key])[password.Entry]; has && checkOf(value) != password.Check {
			if len(claims[key]) == 0 {
				holders = append(holders, key)
			}
			claims[key], differing[key] = append(claims[key], password.Claim), append(differing[key], password.Entry)
		}
	}
	joined := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	for _, key := range holders {
		outcome := "If the files are a database, it expects the snapshot's password. Set that to this workspace's after the restore, as with ALTER USER."
		if slices.Contains(kube.KeysOf(p.objects), key) {
			outcome = "The restore brings the snapshot's value. Once the template upgrades that release, set a database's password to this workspace's, as with ALTER USER."
		}
		p.warnings = append(p.warnings, fmt.Sprintf("The template has another value for %s in %s than the files of %s were written with. %s",
			joined(differing[key]), key, joined(claims[key]), outcome))
	}
}
