package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

const providerPrefix = "terraform-provider-"

// A provider is one of HashiCorp's Terraform providers. Their releases are not
// Go modules, so OpenTofu downloads them, from wherever its user has set it up to.
type provider struct{ name, version string }

func (p provider) get(ctx context.Context, progress io.Writer, prefix, program string) error {
	tofu, err := Find(ctx, progress, "tofu")
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "Installing %s %s with OpenTofu (then cached)\n", program, p.version)
	partial := prefix + ".partial"
	plugins := filepath.Join(partial, "plugins")
	config := fmt.Sprintf("terraform {\n  required_providers {\n    %[1]s = { source = \"hashicorp/%[1]s\", version = %[2]q }\n  }\n}\n", p.name, p.version)
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(plugins, 0o755), os.WriteFile(filepath.Join(partial, "main.tf"), []byte(config), 0o644)); err != nil {
		return err
	}
	if _, err := process.Output(ctx, partial, []string{"TF_PLUGIN_CACHE_DIR=" + plugins}, tofu, "init", "-input=false", "-no-color"); err != nil {
		return err
	}
	return os.Rename(partial, prefix)
}
