package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/cluster"
	"github.com/coder-vcluster/provisionerd/internal/workspace/act"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
	"github.com/coder-vcluster/provisionerd/internal/workspace/render"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const id = "11111111-1111-1111-1111-111111111111"

var layout = spec.Layout{WorkspaceID: id, Home: spec.Home{Kind: spec.DefaultKind, Namespace: spec.HostNamespace(id), ClusterID: id}}

func renderer(wanted spec.Spec, stored record.Record) render.Renderer {
	return render.Renderer{Spec: &wanted, Build: spec.Build{Layout: layout}, Record: &stored}
}

// outcome is a plan in short.
type outcome struct {
	// actions names their types, apart from those that only log.
	actions string
	// told is part of a warning or a note, and without it there must be none. refusal is part of the refusal.
	told, refusal string
}

func (want outcome) check(t *testing.T, name string, plan cluster.Plan) {
	t.Helper()
	if want.refusal != "" {
		require.ErrorContains(t, plan.Refusal, want.refusal, name)
		return
	}
	require.NoError(t, plan.Refusal, name)
	var actions []string
	told := slices.Clone(plan.Warnings)
	for _, note := range plan.Notes {
		told = append(told, note.Error())
	}
	for _, action := range plan.Actions {
		switch action := action.(type) {
		case cluster.Tell:
		case act.Warn:
			told = append(told, string(action))
		case act.Note:
			told = append(told, action.Reason)
		default:
			_, kind, _ := strings.Cut(fmt.Sprintf("%T", action), ".")
			actions = append(actions, kind)
		}
	}
	require.Equal(t, want.actions, strings.Join(actions, " "), name)
	require.Contains(t, strings.Join(told, "\n"), want.told, name)
	require.Equal(t, want.told == "", len(told) == 0, "%s: %q", name, told)
}
