// Package mirror sets Terraform up with every provider that it needs, so that it asks no registry.
package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const coderProvider = "github.com/coder/terraform-provider-coder/v2"

// Terraform is the program behind Coder's stock provisioner, with a mirror that
// holds all of its providers.
type Terraform struct {
	Binary, CLIConfig string
	Version           string
	// Fingerprint changes with the content of the program and of each provider. It is also in the file of that name beside CLIConfig.
	Fingerprint string
}

// Find fills dir with Coder's provider and the named ones of HashiCorp, and points the process's environment at it.
func Find(ctx context.Context, dir string, providers ...string) (*Terraform, error) {
	binary, err := exec.LookPath("terraform")
	if err != nil {
		if binary, err = findTool(ctx, "tofu"); err != nil {
			return nil, err
		}
	}
	tf := &Terraform{Binary: binary, CLIConfig: filepath.Join(dir, "terraformrc")}
	mirror := filepath.Join(dir, "mirror")
	if err := fillMirror(ctx, mirror, providers); err != nil {
		return nil, err
	}
	// With a mirror alone, Terraform asks no registry for a provider.
	config := fmt.Sprintf("disable_checkpoint = true\nprovider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror)
	if err := os.WriteFile(tf.CLIConfig, []byte(config), 0o600); err != nil {
		return nil, err
	}
	if err := errors.Join(os.Setenv("TF_CLI_CONFIG_FILE", tf.CLIConfig), os.Setenv("CHECKPOINT_DISABLE", "1")); err != nil {
		return nil, err
	}
	version, err := Output(ctx, binary, "version")
	if tf.Version, _, _ = strings.Cut(version, "\n"); err != nil {
		return nil, err
	}
	providerFiles, _ := filepath.Glob(filepath.Join(mirror, "registry.terraform.io/*/*/*/*/*")) // The pattern is valid.
	if tf.Fingerprint, err = Digest(append(providerFiles, binary)...); err != nil {
		return nil, err
	}
	return tf, os.WriteFile(filepath.Join(dir, "fingerprint"), []byte(tf.Fingerprint), 0o600)
}

// Digest returns a hash of some files' contents.
func Digest(names ...string) (string, error) {
	sum := sha256.New()
	for _, name := range names {
		content, err := os.ReadFile(name)
		if err != nil {
			return "", err
		}
		sum.Write(content)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func fillMirror(ctx context.Context, mirror string, providers []string) error {
	// This builds the provider once, and names it in Go's build cache.
	coder, err := Output(ctx, "go", "tool", "-n", coderProvider)
	if err != nil {
		return err
	}
	version, err := Output(ctx, "go", "list", "-m", "-f", "{{.Version}}", coderProvider)
	if err != nil {
		return err
	}
	errs := []error{link(mirror, "coder/coder", strings.TrimPrefix(version, "v"), coder)}
	for _, name := range providers {
		binary, err := findTool(ctx, "terraform-provider-"+name)
		if err != nil {
			return err
		}
		errs = append(errs, link(mirror, "hashicorp/"+name, filepath.Base(filepath.Dir(filepath.Dir(binary))), binary))
		if name == "null" {
			// Two of Coder's fixtures require this provider and never use it.
			errs = append(errs, link(mirror, "kreuzwerker/docker", "2.22.0", binary))
		}
	}
	return errors.Join(errs...)
}

// findTool asks the e2e module for a program. As a dependency, that module
// would change the versions with which Coder's provisioner is built here.
func findTool(ctx context.Context, name string) (string, error) {
	module, err := Output(ctx, "go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return "", err
	}
	return Output(ctx, "go", "-C", filepath.Dir(module), "run", "./cmd/tools", name)
}

const platform = runtime.GOOS + "_" + runtime.GOARCH

func link(mirror, source, version, binary string) error {
	for _, host := range []string{"registry.terraform.io", "registry.opentofu.org"} {
		dir := filepath.Join(mirror, host, source, version, platform)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := os.Symlink(binary, filepath.Join(dir, "terraform-provider-"+filepath.Base(source))); err != nil {
			return err
		}
	}
	return nil
}

// Output runs a program and returns what it prints.
func Output(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}
