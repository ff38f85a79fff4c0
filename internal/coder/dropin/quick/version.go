package quick

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/natefinch/atomic"
)

const (
	// assumedVersion is the answer with no real Terraform. Coder replaces a
	// terraform that fails to answer, or is too old, with one that it downloads.
	assumedVersion = "1.11.4"
	// versionLifetime covers a version manager, whose shim itself never changes.
	versionLifetime = time.Hour
)

// version answers `version -json`, which Coder asks six times a build and which
// decides the flags that it gives to every template.
func version(ctx context.Context, stdout io.Writer) (int, error) {
	terraform, err := findReal()
	if errors.Is(err, ErrNoReal) {
		return 0, json.NewEncoder(stdout).Encode(map[string]any{
			"terraform_version": assumedVersion, "platform": runtime.GOOS + "_" + runtime.GOARCH,
			"provider_selections": struct{}{}, "terraform_outdated": false,
		})
	}
	if err != nil {
		return 0, err
	}
	cache, ok := versionCache(terraform)
	if !ok {
		return handOver(ctx, terraform, []string{"version", "-json"})
	}
	if stat, err := os.Stat(cache); err == nil && time.Since(stat.ModTime()).Abs() < versionLifetime {
		if answer, err := os.ReadFile(cache); err == nil && json.Valid(answer) {
			_, err = stdout.Write(answer)
			return 0, err
		}
	}

	if err := countHandover(terraform); err != nil {
		return 0, err
	}
	var answer bytes.Buffer
	cmd := exec.CommandContext(ctx, terraform, "version", "-json")
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&answer, stdout), os.Stderr
	if err := cmd.Run(); err != nil {
		return exitCode(err)
	}
	if os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
		_ = atomic.WriteFile(cache, &answer) // With a read-only home, the real one is asked each time.
	}
	return 0, nil
}

// versionCache names the file for this very binary's answer. There is none in a
// folder with a lock file, since the answer then lists that folder's providers.
func versionCache(terraform string) (string, bool) {
	dir, dirErr := os.UserCacheDir()
	stat, statErr := os.Stat(terraform)
	if _, lockErr := os.Stat(".terraform.lock.hcl"); dirErr != nil || statErr != nil || lockErr == nil {
		return "", false
	}
	key := sha256.Sum256(fmt.Appendln(nil, terraform, stat.Size(), stat.ModTime().UnixNano()))
	return filepath.Join(dir, "provisionerd", fmt.Sprintf("terraform-version-%x.json", key[:8])), true
}
