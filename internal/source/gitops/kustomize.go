package gitops

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
)

const (
	// maxReads stops bases that include each other many times over.
	maxReads = 10_000
	// maxBuildTime leaves room for thousands of objects. kustomize's time grows with their square.
	maxBuildTime = 5 * time.Minute
	// usualMemory is enough for a Kustomization of some hundred objects.
	usualMemory = 80 << 20
	// servingMemory is left to the job, which checks the files that it hands out.
	servingMemory = 64 << 20
)

var errOutOfMemory = fmt.Errorf("the Kustomization is too large to build: %w", ram.ErrLimit)

func hasKustomization(files fs.FS, dir string) bool {
	entries, _ := fs.ReadDir(files, dir) // The caller meets the error again.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name())
	})
}

// kustomize builds in a child process. The library (5.8) keeps its schema in
// globals, takes no context, bounds no memory, and has no switch against
// downloading or running git.
func kustomize(ctx context.Context, files fs.FS, dir string) ([]*unstructured.Unstructured, error) {
	ctx, cancel := ram.WithTimeout(ctx, maxBuildTime, fmt.Errorf("the Kustomization takes more than %s to build", maxBuildTime))
	defer cancel()
	account := ram.From(ctx)
	text, err := runBuilder(ctx, files, task{Dir: path.Join("/", dir), Memory: usualMemory})
	if all := account.Left() - servingMemory; errors.Is(err, errOutOfMemory) && all > usualMemory {
		text, err = runBuilder(ctx, files, task{Dir: path.Join("/", dir), Memory: all})
	}
	if err != nil {
		return nil, err
	}
	objects, err := document.Reader{RAM: account}.Objects(text)
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("the Kustomization in %s yields no object", dir)
	}
	return objects, err
}

// runBuilder returns the objects as text. The child has ended when it returns.
func runBuilder(ctx context.Context, files fs.FS, task task) ([]byte, error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	if err := step.Reserve(task.Memory); err != nil {
		return nil, err
	}
	child, in, out, err := startBuilder(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("start the process that builds the Kustomization: %w", err))
	}
	text, err := serve(step, files, task, gob.NewEncoder(in), gob.NewDecoder(out))
	in.Close()
	ended := child.Wait()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case child.ProcessState.ExitCode() == exitOutOfMemory:
		return nil, errOutOfMemory
	case ended != nil:
		return nil, fmt.Errorf("the process that builds the Kustomization failed: %w", ended)
	}
	return text, err
}

func startBuilder(ctx context.Context) (*exec.Cmd, io.WriteCloser, io.Reader, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, nil, err
	}
	child := exec.CommandContext(ctx, program)
	// With no PATH, kustomize finds no git. Nor does the child get the daemon's credentials.
	child.Env = []string{builderVariable + "=1"}
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, nil, err
	}
	return child, in, out, child.Start()
}

// serve hands out the repository's files until the child has a result.
func serve(account ram.Account, files fs.FS, task task, to *gob.Encoder, from *gob.Decoder) ([]byte, error) {
	if err := to.Encode(task); err != nil {
		return nil, err
	}
	for reads := 0; ; {
		var asked request
		if err := from.Decode(&asked); err != nil {
			return nil, err
		}
		var found answer
		var err error
		switch {
		case asked.Failure != "":
			return nil, errors.New(asked.Failure)
		case asked.Stat != "":
			var info fs.FileInfo
			info, err = fs.Stat(files, asked.Stat)
			found.IsDir = err == nil && info.IsDir()
		case asked.Read != "":
			if reads++; reads > maxReads {
				return nil, fmt.Errorf("the Kustomization reads more than %d files", maxReads)
			}
			found.Content, err = fs.ReadFile(files, asked.Read)
			if err := checkLimits(account, found.Content); err != nil {
				return nil, fmt.Errorf("%s: %w", asked.Read, err)
			}
		default:
			return asked.Objects, nil
		}
		if err != nil {
			found.Failure = err.Error()
		}
		if err := to.Encode(found); err != nil {
			return nil, err
		}
	}
}

// checkLimits passes over mistakes of syntax, since a generator's file may hold anything.
func checkLimits(account ram.Account, content []byte) error {
	step := account.Step()
	defer step.Release()
	_, err := document.MeasureYAML(step, content)
	if _, exceeded := errors.AsType[*document.LimitError](err); exceeded {
		return err
	}
	return nil
}
