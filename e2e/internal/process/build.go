package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Output runs a tool to its end in dir, with extra environment variables, and returns its trimmed output.
func Output(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, Tail(stderr.String(), 30))
	}
	return strings.TrimSpace(string(out)), err
}

// Lock makes a folder and holds it against other processes until unlock is called.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.Create(filepath.Join(dir, ".lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return func() { _ = f.Close() }, nil
}

// Checkout is the root folder of the repository.
type Checkout string

// FindCheckout finds the repository from anywhere inside its e2e module.
func FindCheckout(ctx context.Context) (Checkout, error) {
	gomod, err := Output(ctx, "", nil, "go", "env", "GOMOD")
	if err != nil {
		return "", err
	}
	if filepath.Base(filepath.Dir(gomod)) != "e2e" {
		return "", fmt.Errorf("run this inside the e2e module, not in that of %q", gomod)
	}
	return Checkout(filepath.Dir(filepath.Dir(gomod))), nil
}

// Path resolves a path in the repository.
func (c Checkout) Path(path string) string { return filepath.Join(string(c), path) }

// Build compiles the program in a folder of the repository, and returns its path.
// The place is a lasting one because Go links nothing when it is up to date.
func (c Checkout) Build(ctx context.Context, dir string) (string, error) {
	unlock, err := Lock(c.Path("bin/e2e"))
	if err != nil {
		return "", err
	}
	defer unlock()
	path := c.Path("bin/e2e/" + filepath.Base(dir))
	_, err = Output(ctx, c.Path(dir), nil, "go", "build", "-ldflags=-w", "-o", path, ".")
	return path, err
}
