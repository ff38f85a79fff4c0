package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

const (
	condaVersion  = "1.34.3"
	moduleMinor   = "36"
	moduleVersion = moduleMinor + ".3"
)

// Binaries are the paths of the Kubernetes programs.
type Binaries struct{ APIServer, ControllerManager, Kubectl string }

// FindBinaries takes each program from KUBEBUILDER_ASSETS, else from the user's
// cache, which it fills from conda-forge or, without micromamba, from Go modules.
func FindBinaries(ctx context.Context, progress io.Writer) (Binaries, error) {
	var b Binaries
	missing := map[string]*string{"kube-apiserver": &b.APIServer, "kube-controller-manager": &b.ControllerManager, "kubectl": &b.Kubectl}
	found := func(dir string) bool {
		for name, target := range missing {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				*target = path
				delete(missing, name)
			}
		}
		return len(missing) == 0
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && found(assets) {
		return b, nil
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		return b, err
	}
	cache = filepath.Join(cache, "provisionerd-sandbox")
	unlock, err := process.Lock(cache)
	if err != nil {
		return b, err
	}
	defer unlock()
	conda, module := filepath.Join(cache, "conda-"+condaVersion), filepath.Join(cache, "go-1."+moduleVersion)
	if found(filepath.Join(conda, "bin")) || found(module) {
		return b, nil
	}

	if _, err := exec.LookPath("micromamba"); err == nil {
		fmt.Fprintf(progress, "Installing Kubernetes %s from conda-forge into %s\n", condaVersion, conda)
		err := run(ctx, cache, progress, "micromamba", "create", "--yes", "--prefix", conda, "--override-channels", "--channel", "conda-forge",
			"kubernetes-server="+condaVersion, "kubernetes-client="+condaVersion)
		if err == nil && found(filepath.Join(conda, "bin")) {
			return b, nil
		}
		fmt.Fprintln(progress, "conda-forge did not supply Kubernetes for this machine.")
		if err := os.RemoveAll(conda); err != nil {
			return b, err
		}
	}

	fmt.Fprintf(progress, "Building Kubernetes 1.%s from Go modules into %s. This takes several minutes, once.\n", moduleVersion, module)
	if err := writeModule(ctx, module); err != nil {
		return b, err
	}
	// Without a version, the API server cannot work out which features it has.
	const version = " -X k8s.io/component-base/version."
	ldflags := "-ldflags=-s -w" + version + "gitVersion=v1." + moduleVersion + version + "gitMajor=1" + version + "gitMinor=" + moduleMinor
	for name, target := range missing {
		*target = filepath.Join(module, name)
		if err := run(ctx, module, progress, "go", "build", "-v", "-mod=mod", ldflags, "-o", *target, "k8s.io/kubernetes/cmd/"+name); err != nil {
			return b, fmt.Errorf("build %s: %w", name, err)
		}
	}
	return b, nil
}

// writeModule makes a module in which Kubernetes builds. Its own go.mod points
// at staging folders that the download lacks; each has a published twin.
func writeModule(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path, gomod := filepath.Join(dir, "go.mod"), "module kubernetes\n"
	if err := os.WriteFile(path, []byte(gomod), 0o644); err != nil {
		return err
	}
	out, err := process.Output(ctx, dir, []string{"GOWORK=off"}, "go", "list", "-m", "-json", "k8s.io/kubernetes@v1."+moduleVersion)
	if err != nil {
		return err
	}
	var info struct{ GoMod, GoVersion string }
	if err := json.Unmarshal([]byte(out), &info); err != nil {
		return err
	}
	data, err := os.ReadFile(info.GoMod)
	if err != nil {
		return err
	}
	upstream, err := modfile.Parse(info.GoMod, data, nil)
	if err != nil {
		return err
	}
	gomod += fmt.Sprintf("go %s\nrequire k8s.io/kubernetes v1.%s\n", info.GoVersion, moduleVersion)
	for _, r := range upstream.Replace {
		if strings.HasPrefix(r.New.Path, "./staging/") {
			gomod += fmt.Sprintf("replace %[1]s => %[1]s v0.%s\n", r.Old.Path, moduleVersion)
		}
	}
	return os.WriteFile(path, []byte(gomod), 0o644)
}

func run(ctx context.Context, dir string, progress io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off"), progress, progress
	return cmd.Run()
}
