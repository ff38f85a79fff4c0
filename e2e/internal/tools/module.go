package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
)

// A module is a Go module that has each program in its folder cmd/PROGRAM.
type module struct {
	path, version string
	// stamps are the variables that the program's own release build sets, as NAME=VALUE.
	stamps []string
}

func (m module) get(ctx context.Context, progress io.Writer, prefix, program string) error {
	fmt.Fprintf(progress, "Building %s %s from Go modules (several minutes, then cached)\n", program, m.version)
	if err := m.writeGoMod(ctx, prefix); err != nil {
		return err
	}
	ldflags := "-ldflags=-s -w"
	for _, stamp := range m.stamps {
		ldflags += " -X " + stamp
	}
	return goBuild(ctx, prefix, filepath.Join(prefix, "bin", program), "-mod=mod", ldflags, m.path+"/cmd/"+program)
}

// goBuild leaves no half-written program at path.
func goBuild(ctx context.Context, dir, path string, args ...string) error {
	partial := path + ".partial"
	if _, err := process.Output(ctx, dir, []string{"GOWORK=off"}, append([]string{"go", "build", "-o", partial}, args...)...); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// writeGoMod repeats the module's replace and exclude directives, which Go heeds only in the main module.
func (m module) writeGoMod(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path, gomod := filepath.Join(dir, "go.mod"), "module build\n"
	if err := os.WriteFile(path, []byte(gomod), 0o644); err != nil {
		return err
	}
	out, err := process.Output(ctx, dir, []string{"GOWORK=off"}, "go", "list", "-m", "-json", m.path+"@"+m.version)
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
	gomod += fmt.Sprintf("go %s\nrequire %s %s\n", info.GoVersion, m.path, m.version)
	for _, r := range upstream.Replace {
		if strings.HasPrefix(r.New.Path, "./staging/") {
			// The download of Kubernetes v1.X.Y lacks these folders, but each is published as v0.X.Y.
			r.New.Path, r.New.Version = r.Old.Path, "v0"+strings.TrimPrefix(m.version, "v1")
		}
		gomod += fmt.Sprintf("replace %s => %s %s\n", r.Old.Path, r.New.Path, r.New.Version)
	}
	for _, e := range upstream.Exclude {
		gomod += fmt.Sprintf("exclude %s %s\n", e.Mod.Path, e.Mod.Version)
	}
	return os.WriteFile(path, []byte(gomod), 0o644)
}
