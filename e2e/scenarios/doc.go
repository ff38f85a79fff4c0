// Package scenarios holds the tests that run on both back ends: the sandbox,
// and a real stack if the environment names one.
package scenarios
