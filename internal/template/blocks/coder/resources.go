package coder

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"github.com/coder/coder/v2/provisionersdk"
	"github.com/google/uuid"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

var agentScripts = sync.OnceValue(provisionersdk.AgentScriptEnv)

// TokenKey is where a job's memo holds the token of the agent with an address.
func TokenKey(address string) string { return address + ".token" }

func (j job) agent(in *instance) error {
	token, err := in.Memo.Once(TokenKey(in.Address), func() (cty.Value, error) {
		// A claim hands over the token of the prebuild's agent, which keeps running.
		if running := j.req.GetMetadata().GetRunningAgentAuthTokens(); len(running) == 1 && running[0].GetToken() != "" {
			return cty.StringVal(running[0].GetToken()), nil
		}
		token, err := uuid.NewRandom()
		return cty.StringVal(token.String()), err
	})
	if err != nil {
		return fmt.Errorf("make the agent's token: %w", err)
	}
	in.attrs["token"] = token

	access, err := j.accessURL(in)
	if err != nil {
		return err
	}
	script := agentScripts()["CODER_AGENT_SCRIPT_"+eval.Text(in.attrs["os"])+"_"+eval.Text(in.attrs["arch"])]
	in.attrs["init_script"] = cty.StringVal(strings.NewReplacer(
		"${ACCESS_URL}", access.ResolveReference(&url.URL{Path: "/"}).String(),
		"${AUTH_TYPE}", eval.Text(in.attrs["auth"]),
	).Replace(script))

	if apps := in.attrs["display_apps"]; noBlocks(apps) {
		in.attrs["display_apps"] = cty.SetVal([]cty.Value{cty.ObjectVal(map[string]cty.Value{
			"vscode":                 cty.True,
			"vscode_insiders":        cty.False,
			"web_terminal":           cty.True,
			"ssh_helper":             cty.True,
			"port_forwarding_helper": cty.True,
		})})
	}
	return nil
}

func (j job) devcontainer(in *instance) error {
	in.attrs["subagent_id"] = j.id(in.Address + ".subagent_id")
	return nil
}

func (job) metadata(in *instance) error {
	items := in.Config.GetAttr("item")
	if !items.IsKnown() || items.IsNull() {
		return nil
	}
	written := items.AsValueSlice()
	next := 0
	in.attrs["item"] = mapBlocks(in.attrs["item"], func(item cty.Value) map[string]cty.Value {
		for !written[next].IsKnown() {
			next++
		}
		attrs := item.AsValueMap()
		attrs["is_null"] = cty.BoolVal(written[next].GetAttr("value").IsNull())
		next++
		return attrs
	})
	return nil
}

func (j job) aiTask(in *instance) error {
	if err := j.task(in); err != nil {
		return err
	}
	if !in.attrs["app_id"].IsNull() {
		return nil
	}
	switch sidebar := in.attrs["sidebar_app"]; {
	case !sidebar.IsWhollyKnown():
		in.attrs["app_id"] = cty.UnknownVal(cty.String)
	case sidebar.IsNull() || sidebar.LengthInt() == 0:
		return errors.New("app_id must be set, to the id of the coder_app that shows the task")
	default:
		in.attrs["app_id"] = sidebar.AsValueSlice()[0].GetAttr("id")
	}
	return nil
}
