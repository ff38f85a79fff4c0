// Package compare gives the same templates to Coder's Terraform provisioner and
// to provisionerd, and requires the same answers. It holds only tests.
package compare
