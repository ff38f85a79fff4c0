// Package node tests what the sandbox cannot, on a real node: mounts, images, grace periods, DNS and NetworkPolicies.
// It needs root, so `make node` runs it and `make test` does not.
package node
