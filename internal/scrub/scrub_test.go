package scrub_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/scrub"
)

type object = map[string]any

func scrubber() *scrub.Scrubber {
	var s scrub.Scrubber
	s.Add("tulip-7", "7-lanterns", "a\"<b\n", "xy")
	s.AddParsed(object{
		"kind": "Job",
		"data": object{"orchid": "work", "pin": int64(80417), "rate": 1234567.5, "on": true, "n": "ab"},
	}, "Job")
	return &s
}

func TestMessages(t *testing.T) {
	for message, want := range map[string]string{
		"Xtulip-7-lanternsX":                  "X(sensitive)X",
		"dHVsaXAtNw==":                        "(sensitive)",
		`"a\"<b\n" and "a\"\u003cb\n"`:        `"(sensitive)" and "(sensitive)"`,
		`Job: data[orchid]: Invalid: "work"`:  `Job: data[(sensitive)]: Invalid: "(sensitive)"`,
		`{Value:80417} 1234567.5 "a\nwork"`:   `{Value:(sensitive)} (sensitive) "a\n(sensitive)"`,
		"the workspace's network, true, xy a": "the workspace's network, true, xy a",
	} {
		require.Equal(t, want, scrubber().Text(message))
	}
}

func TestDocuments(t *testing.T) {
	require.Equal(t,
		object{
			"kind": "Job", "replicas": int64(2), "name": "ab",
			"data": object{scrub.Mask: scrub.Mask, scrub.Mask + " 2": scrub.Mask, scrub.Mask + " 3": scrub.Mask},
			"args": []any{scrub.Mask, "--key=" + scrub.Mask, object{"a/" + scrub.Mask: nil}},
		},
		scrubber().Document(object{
			"kind": "Job", "replicas": int64(2), "name": "ab",
			"data": object{"pin": int64(80417), "on": true, "n": "ab"},
			"args": []any{"xy", "--key=tulip-7", object{"a/tulip-7": nil}},
		}))
}
