// Package e2e holds the scenarios that drive the real binary from outside, on
// the sandbox or on a real cluster and Coder. See docs/contributing.md.
package e2e
