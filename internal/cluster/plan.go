package cluster

import (
	"context"
	"fmt"

	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

// Plan is what one round of a build has decided. A build carries it out, and `provisionerd plan` prints it.
type Plan struct {
	Warnings []string
	// Notes are the warnings that stay on the workspace's page.
	Notes   []report.Failure
	Actions []Action
	// Changes names those effects of the actions that an administrator wants to know beforehand.
	Changes []report.Change
	// Refusal fails the build before any of the actions.
	Refusal error
}

// Action is a few writes. It makes them behind the fence, and can be repeated after an interruption at any of them.
type Action interface {
	Do(context.Context, Target) error
}

// Target is what actions work on.
type Target struct {
	*Workspace
	// Inner reaches the workspace's cluster. It is nil until that answers.
	Inner *Connection
}

// Amend is the action that changes the record.
type Amend func(*record.Record)

func (a Amend) Do(ctx context.Context, t Target) error { return t.Store.Update(ctx, a) }

// Tell is the action that logs a line.
type Tell string

func (a Tell) Do(_ context.Context, t Target) error {
	t.Report.Infof("%s", string(a))
	return nil
}

// Add appends actions.
func (p *Plan) Add(actions ...Action) { p.Actions = append(p.Actions, actions...) }

// Warnf appends a warning.
func (p *Plan) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Change appends a change.
func (p *Plan) Change(action report.Action, object, reason string) {
	p.Changes = append(p.Changes, report.Change{Action: action, Object: object, Reason: reason})
}

func (p Plan) tell(to *report.Reporter) error {
	for _, warning := range p.Warnings {
		to.Warnf("%s", warning)
	}
	for _, note := range p.Notes {
		to.Note(note.Object, note.Reason, note.Remedy)
	}
	return p.Refusal
}

// Carry logs a plan's warnings, and does its actions in order.
func (t Target) Carry(ctx context.Context, p Plan) error {
	if err := p.tell(t.Report); err != nil {
		return err
	}
	for _, action := range p.Actions {
		if err := action.Do(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// Assume is [Target.Carry] for a preview. It writes nothing, and amends only the build's copy of the record, from which the next round decides.
func (w *Workspace) Assume(p Plan) error {
	for _, action := range p.Actions {
		if amend, ok := action.(Amend); ok {
			amend(&w.Store.Record)
		}
	}
	return p.tell(w.Report)
}
