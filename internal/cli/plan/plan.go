// Package plan tells what an update to a folder would do to every workspace of a template.
// It reads the workspaces from Coder, and leaves each decision to the engine.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

const (
	// workers bounds the workspaces that are read at once, and so the requests that Coder and Kubernetes get.
	workers = 16
	// progressInterval suits a terminal, and keeps the log of a CI job short.
	progressInterval = 2 * time.Second
)

// Request says which folder to try on which workspaces.
type Request struct {
	Dir string
	// Organization, a name or an id, is needed only if several have a template of this name.
	Template, Organization string
	// Variables are laid over those of VariablesFile, as in a push.
	Variables     map[string]string
	VariablesFile string
	Settings      engine.Settings
	// Progress is told, line by line, how far the plan is, and what concerns all workspaces.
	Progress func(line string)
}

// Result is what an update would do to one workspace.
type Result struct {
	ID    uuid.UUID `json:"id"`
	Owner string    `json:"owner"`
	Name  string    `json:"name"`
	engine.Prediction
}

// Run returns a result for each workspace, the gravest first and then by owner and name.
// It fails only for what concerns all of them.
func Run(ctx context.Context, api *codersdk.Client, req Request) ([]Result, error) {
	files, err := archive.ReadDir(req.Dir)
	if err != nil {
		return nil, err
	}
	source, err := openTemplate(ctx, api, req)
	if err != nil {
		return nil, err
	}
	req.Progress("Checking " + req.Dir + " as a push would")
	predictor, err := req.importFolder(ctx, source, files)
	if err != nil {
		return nil, err
	}
	req.Progress("Listing the workspaces of " + source.template.Name)
	workspaces, err := source.workspaces(ctx)
	if err != nil {
		return nil, err
	}
	all := len(workspaces)
	if workspaces = slices.DeleteFunc(workspaces, func(w workspace) bool { return w.prebuilt }); len(workspaces) < all {
		req.Progress(fmt.Sprintf("Prebuilt workspaces are left out, since Coder replaces them instead of updating them: %d", all-len(workspaces)))
	}

	results, planned := make([]Result, len(workspaces)), req.counter(len(workspaces))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, w := range workspaces {
		group.Go(func() error {
			if ctx.Err() == nil {
				results[i] = Result{ID: w.id, Owner: w.owner, Name: w.name, Prediction: predict(ctx, source, predictor, w)}
				planned()
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	order := engine.Verdicts()
	slices.SortFunc(results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name))
	})
	return results, nil
}

func (r Request) importFolder(ctx context.Context, source *source, files *archive.Files) (*engine.Predictor, error) {
	predictor, declared, err := engine.LoadPredictor(ctx, r.Settings, source.api, files)
	if err != nil {
		return nil, fmt.Errorf("a push would fail: %w", err)
	}
	given, err := r.givenVariables(declared)
	if err != nil {
		return nil, err
	}
	variables, inherited, err := resolveVariables(declared, given, source.variables)
	if err != nil {
		return nil, err
	}
	warnings, err := predictor.Import(ctx, source.accessURL, variables)
	if err != nil {
		return nil, fmt.Errorf("a push would fail: %w", err)
	}
	for _, warning := range append(inherited, warnings...) {
		r.Progress("Warning: " + warning)
	}
	return predictor, nil
}

func predict(ctx context.Context, source *source, predictor *engine.Predictor, w workspace) engine.Prediction {
	update, err := source.update(ctx, w)
	if err != nil {
		return engine.Prediction{Verdict: engine.Unreadable, Reason: err.Error()}
	}
	predicted := predictor.Predict(ctx, update)
	if w.building {
		predicted.Warnings = append(predicted.Warnings, "A build of the workspace is under way, and may change the outcome.")
	}
	return predicted
}

// counter returns a function to call after each workspace. It tells of the first, of the last, and of some between.
func (r Request) counter(total int) func() {
	var mu sync.Mutex
	done, sometimes := 0, rate.Sometimes{Interval: progressInterval}
	tell := func() { r.Progress(fmt.Sprintf("Planned %d of %d", done, total)) }
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if done++; done == total {
			tell()
		} else {
			sometimes.Do(tell)
		}
	}
}
