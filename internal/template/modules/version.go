package modules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// constraint is a call's version argument. The zero value allows any release.
type constraint struct {
	text  string
	terms version.Constraints
}

func parseConstraint(text string) (constraint, error) {
	if strings.TrimSpace(text) == "" {
		return constraint{}, nil
	}
	terms, err := version.NewConstraint(text)
	if err != nil {
		return constraint{}, fmt.Errorf(`%q is not a version constraint; write one such as "1.2.3", "~> 1.2" or ">= 1.0, < 2.0"`, text)
	}
	return constraint{text: text, terms: terms}, nil
}

// pick returns the newest of the offered versions that is allowed.
func (c constraint) pick(offered []string) (string, error) {
	var versions []*version.Version
	for _, text := range offered {
		if v, err := version.NewVersion(text); err == nil {
			versions = append(versions, v)
		}
	}
	if len(versions) == 0 {
		return "", errors.New("the registry lists no version of it")
	}
	slices.SortStableFunc(versions, func(a, b *version.Version) int { return b.Compare(a) })
	for _, v := range versions {
		if c.terms.Check(v) && (v.Prerelease() == "" || c.names(v)) {
			return v.String(), nil
		}
	}

	problem := fmt.Sprintf("no version matches %q; the newest is %s", c.text, versions[0])
	if c.text == "" {
		problem = fmt.Sprintf("it has no release; the newest version is %s", versions[0])
	}
	if versions[0].Prerelease() != "" {
		problem += ", and a pre-release is chosen only by its exact version"
	}
	return "", errors.New(problem)
}

// names tells whether v is asked for exactly, which a pre-release must be.
func (c constraint) names(v *version.Version) bool {
	for term := range strings.SplitSeq(c.text, ",") {
		if exact, err := version.NewVersion(strings.Trim(term, "= \t")); err == nil && exact.Equal(v) {
			return true
		}
	}
	return false
}
