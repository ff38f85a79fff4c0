// Package deploy holds the Helm chart. It gives the chart's RBAC rules and admission
// expressions to the provisioner, so that the two cannot disagree.
package deploy

import (
	"embed"
	"errors"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

//go:embed provisionerd/rbac
var files embed.FS

// Rules returns the rights that the provisioner needs cluster-wide, and those that
// the ClusterRole workspaceRole must give it in each workspace's namespace.
func Rules(workspaceRole string) (everywhere, inWorkspaces []rbacv1.PolicyRule, err error) {
	err = errors.Join(read("daemon.yaml", workspaceRole, &everywhere), read("workspace.yaml", workspaceRole, &inWorkspaces))
	return everywhere, inWorkspaces, err
}

// InstallerRules returns the rights that the built-in installer needs in each workspace's namespace, besides those of [Rules].
func InstallerRules() (rules []rbacv1.PolicyRule, err error) {
	err = read("installer.yaml", "", &rules)
	return rules, err
}

func read(name, workspaceRole string, rules *[]rbacv1.PolicyRule) error {
	text, err := files.ReadFile("provisionerd/rbac/" + name)
	return errors.Join(err, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(string(text), "provisionerd-workspace", workspaceRole)), rules))
}
