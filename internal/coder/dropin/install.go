package dropin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/natefinch/atomic"

	"github.com/coder-vcluster/provisionerd/internal/coder/dropin/quick"
)

// Install copies this program into dir under Terraform's name, and returns the
// copy's path. It replaces an earlier copy, and never the real Terraform.
func Install(dir string) (string, error) {
	target := filepath.Join(dir, "terraform")
	if runtime.GOOS == "windows" {
		target += ".exe"
	}
	if _, err := os.Lstat(target); err == nil && !quick.IsProvisionerd(target) {
		return "", fmt.Errorf("%s exists and is not provisionerd; choose a folder that comes before it on Coder's PATH", target)
	}
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	self, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer self.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// The new file takes the mode of one that it replaces, so an upgrade has no gap.
	return target, errors.Join(atomic.WriteFile(target, self), os.Chmod(target, 0o755))
}
