// Package sandboxed holds the tests that need what only the sandbox gives:
// faults on the wire, a coderd of their own, and daemons that they start and kill.
package sandboxed
