package spec

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Facts is what only the cluster can tell.
type Facts struct {
	Endpoint   string
	Kubeconfig string
	// Commits holds the commit of each manifest from git, by its address.
	Commits map[string]string
	// ImportCommand is what the owner runs against a cluster that the provisioner cannot reach.
	ImportCommand string
	// Unapplied names what the start could not apply, or had to change for the agent to run.
	Unapplied []string
	// Objects holds the object of each kubernetes_* block as the cluster has it, and Releases each helm_release, by address.
	Objects  map[string]*unstructured.Unstructured
	Releases map[string]InstalledRelease
}
