package operate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spares"
)

func TestWhichSparesAreDrained(t *testing.T) {
	t.Parallel()
	const here, there = "https://coder.example.com", "https://staging.example.com"
	all := []Spare{
		{Spare: spares.Spare{ID: "1", CoderURL: here, Template: "dev", TemplateID: "ours"}},
		{Spare: spares.Spare{ID: "2", CoderURL: here, Template: "dev", TemplateID: "theirs"}},
		{Spare: spares.Spare{ID: "3", CoderURL: here, Template: "web"}},
		{Spare: spares.Spare{ID: "4", CoderURL: there, Template: "web", TemplateID: "staged"}},
	}
	for name, c := range map[string]struct {
		templates, others []string
		drained, refusal  string
	}{
		"all of the deployment's": {drained: "123", others: []string{there}},
		"by name":                 {templates: []string{"web"}, drained: "3", others: []string{there}},
		"by id":                   {templates: []string{"ours"}, drained: "1"},
		"a name that two have":    {templates: []string{"dev"}, refusal: "ours or theirs"},
	} {
		drained, others, err := chooseDrained(all, []string{here + "/"}, c.templates)
		var ids string
		for _, spare := range drained {
			ids += spare.ID
		}
		require.Equal(t, c.drained, ids, name)
		require.Equal(t, c.others, others, name)
		if c.refusal == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.refusal, name)
		}
	}
}
