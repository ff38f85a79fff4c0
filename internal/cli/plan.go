package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/cli/config"
	"github.com/coder-vcluster/provisionerd/internal/cli/plan"
	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// The exit codes of a plan that has an outcome of --fail-on.
const (
	exitFound      = 2
	exitUnreadable = 3
)

type planFlags struct {
	login     client.Login
	settings  config.Settings
	out       output
	request   plan.Request
	variables assignments
	failOn    []string
}

func planCommand() *serpent.Command {
	var f planFlags
	var outcomes []string
	for _, verdict := range engine.Verdicts() {
		if verdict != engine.OK {
			outcomes = append(outcomes, string(verdict))
		}
	}
	return &serpent.Command{
		Use:   "plan DIR",
		Short: "Tell what an update to a folder would do to every workspace of a template, and change nothing.",
		Long: "This needs an administrator's `coder login`, or CODER_URL and CODER_SESSION_TOKEN, and a kubeconfig that may read the workspaces. " +
			"It exits with 2 if a workspace has an outcome of --fail-on, with 3 if that is only `unreadable`, and with 1 if it could make no plan.",
		Options: slices.Concat(serpent.OptionSet{
			{Flag: "template", Value: serpent.StringOf(&f.request.Template), Description: "The name of the template in Coder. It is required."},
			{
				Flag: "org", FlagShorthand: "O", Env: "CODER_ORGANIZATION", Value: serpent.StringOf(&f.request.Organization),
				Description: "The template's organization, by name or id, if several have one of that name.",
			},
			{Flag: "variable", Value: &f.variables, Description: "A template variable, as name=value. Repeat it for more."},
			{Flag: "variables-file", Value: serpent.StringOf(&f.request.VariablesFile), Description: "A YAML file of template variables, as `coder templates push` takes."},
			{
				Flag: "fail-on", Default: "refused,terraform,needs-input,unreadable", Value: serpent.EnumArrayOf(&f.failOn, outcomes...),
				Description: "The outcomes that fail the command. The others are `restarts` and `prunes`.",
			},
			f.out.option(),
		}, apiOptions(&f.login), settingsOptions(&f.settings,
			append(templateSettings(), "kubeconfig", "kube-context", "installer")...)),
		Middleware:        takesArgs(1),
		CompletionHandler: completeDirectories(),
		Handler:           f.run,
	}
}

func (f *planFlags) run(inv *serpent.Invocation) error {
	if f.request.Template == "" {
		return errors.New("name the template whose workspaces to plan for, with --template")
	}
	api, err := f.login.Session("")
	if err != nil {
		return err
	}
	f.request.Dir, f.request.Variables, f.request.Settings = inv.Args[0], f.variables, f.settings.Engine
	f.request.Progress = func(line string) { fmt.Fprintln(inv.Stderr, line) }
	results, err := plan.Run(inv.Context(), api, f.request)
	if err != nil {
		return err
	}
	if err := writePlan(inv.Stdout, f.out, results); err != nil {
		return err
	}
	return planFailure(results, f.failOn)
}

func writePlan(w io.Writer, o output, results []plan.Result) error {
	if o.isJSON() {
		groups := map[engine.Verdict][]plan.Result{}
		for _, verdict := range engine.Verdicts() {
			groups[verdict] = []plan.Result{}
		}
		for _, result := range results {
			groups[result.Verdict] = append(groups[result.Verdict], result)
		}
		return writeJSON(w, groups)
	}
	var rows [][]string
	for _, result := range results {
		for _, detail := range details(result.Prediction) {
			rows = append(rows, []string{string(result.Verdict), result.Owner + "/" + result.Name, detail})
		}
	}
	if len(rows) > 0 {
		if err := writeRows(w, o, rows, []string{"OUTCOME", "WORKSPACE", "DETAIL"}, slices.Clone); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	summary := "The template has no workspaces."
	if len(results) > 0 {
		summary = "Workspaces by outcome: " + countOutcomes(results) + "."
	}
	_, err := fmt.Fprintln(w, summary)
	return err
}

// details returns a workspace's lines of the table. One of which there is nothing to say has none.
func details(predicted engine.Prediction) (lines []string) {
	if predicted.Reason != "" {
		lines = append(lines, predicted.Reason)
	}
	for _, change := range predicted.Changes {
		lines = append(lines, change.String())
	}
	for _, warning := range predicted.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return lines
}

func countOutcomes(results []plan.Result) string {
	counts := map[engine.Verdict]int{}
	for _, result := range results {
		counts[result.Verdict]++
	}
	var parts []string
	for _, verdict := range engine.Verdicts() {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", verdict, counts[verdict]))
		}
	}
	return strings.Join(parts, ", ")
}

// planFailure returns nil unless a workspace has one of the outcomes in failOn.
func planFailure(results []plan.Result, failOn []string) error {
	code := exitUnreadable
	var found []string
	for _, verdict := range engine.Verdicts() {
		chosen := slices.ContainsFunc(failOn, func(outcome string) bool { return strings.EqualFold(outcome, string(verdict)) })
		if chosen && slices.ContainsFunc(results, func(result plan.Result) bool { return result.Has(verdict) }) {
			if found = append(found, string(verdict)); verdict != engine.Unreadable {
				code = exitFound
			}
		}
	}
	if len(found) == 0 {
		return nil
	}
	return &exitError{code, "the plan has outcomes of --fail-on: " + strings.Join(found, ", ")}
}
