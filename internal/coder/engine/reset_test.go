package engine_test

import "testing"

func TestOnlyAParameterForOneBuildMayResetACluster(t *testing.T) {
	const (
		names = `reset_parameter = "p";`
		once  = `type = "bool";default = false;mutable = true;ephemeral = true`
		again = "could reset the cluster at a start that did not ask for it"
	)
	for name, c := range map[string]struct{ parameter, cluster, refusal string }{
		"ephemeral":       {once, names, ""},
		"lasting":         {`type = "bool";default = false;mutable = true`, names, again},
		"true by default": {`type = "bool";default = true;mutable = true;ephemeral = true`, names, again},
		"text":            {`default = "false";mutable = true;ephemeral = true`, names, again},
		"its value":       {once, "reset_parameter = " + answer, `No coder_parameter is named "false"`},
		"another kind":    {once, names + "imported {}", "it applies to a vcluster alone"},
		"an external store": {once, names + `vcluster { values = "controlPlane: {backingStore: {database: {external: {enabled: true}}}}" }`,
			"which a reset cannot empty"},
	} {
		t.Run(name, func(t *testing.T) {
			verdict{refusal: c.refusal}.check(t, sharing(t), trial(t, openParameter(c.parameter)+block("cluster", c.cluster)))
		})
	}
}
