package metadata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisioner"
	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// owner is what an agent_id can name: an agent, or a dev container's subagent.
type owner struct {
	instance *eval.Instance
	id       string
	agent    *proto.Agent // nil for a dev container
	apps     *[]*proto.App
	scripts  *[]*proto.Script
	envs     *[]*proto.Env
}

// ownerOf returns nil for a block whose agent no resource shows.
func (c *converter) ownerOf(in *eval.Instance, owners []owner) *owner {
	id := read(in).text("agent_id")
	for i, candidate := range owners {
		// Before ids are known, Coder goes by the graph's edges in the root module. It
		// finds them by type and name, so a module's block goes where its namesake there does.
		if id == candidate.id && (id != "" || slices.ContainsFunc(c.byType[in.Block.Type], func(root *eval.Instance) bool {
			return root.Module == "" && root.Block.Name == in.Block.Name && c.graph.distance(root.Block, candidate.instance.Block) == 1
		})) {
			return &owners[i]
		}
	}
	return nil
}

// attach gives the agents the blocks that name them.
func (c *converter) attach(agents []owner) {
	for _, in := range c.byType["coder_agent_instance"] {
		if o := c.ownerOf(in, agents); o != nil && o.id != "" {
			if auth, ok := o.agent.Auth.(*proto.Agent_InstanceId); ok {
				auth.InstanceId = read(in).text("instance_id")
			}
		}
	}
	owners := slices.Concat(agents, c.devcontainers(agents))
	slugs := names{}
	for _, in := range c.byType["coder_app"] {
		app := c.app(in, slugs)
		if o := c.ownerOf(in, owners); o != nil {
			*o.apps = append(*o.apps, app)
		}
	}
	for _, in := range c.byType["coder_script"] {
		script := c.script(in)
		if o := c.ownerOf(in, owners); o != nil {
			*o.scripts = append(*o.scripts, script)
		}
	}
	for _, in := range c.byType["coder_env"] {
		if o := c.ownerOf(in, owners); o != nil {
			*o.envs = append(*o.envs, c.env(in, *o.envs))
		}
	}
}

func (c *converter) devcontainers(agents []owner) []owner {
	var subagents []owner
	for _, in := range c.byType["coder_devcontainer"] {
		parent := c.ownerOf(in, agents)
		if parent == nil {
			continue
		}
		block := read(in)
		container := &proto.Devcontainer{
			Id:              block.text("id"),
			Name:            in.Block.Name,
			SubagentId:      block.text("subagent_id"),
			WorkspaceFolder: block.text("workspace_folder"),
			ConfigPath:      block.text("config_path"),
		}
		c.checkText(in, "workspace_folder", "The folder", container.WorkspaceFolder, maxDirectory)
		parent.agent.Devcontainers = append(parent.agent.Devcontainers, container)
		subagents = append(subagents, owner{
			instance: in, id: container.SubagentId,
			apps: &container.Apps, scripts: &container.Scripts, envs: &container.Envs,
		})
	}
	return subagents
}

func (c *converter) app(in *eval.Instance, slugs names) *proto.App {
	block := read(in)
	// Until the slug is known, the block's name stands in for it.
	slug := cmp.Or(block.text("slug"), in.Block.Name)
	if !provisioner.AppSlugRegex.MatchString(slug) {
		c.errorf(in, "slug", "Invalid app slug",
			"Coder makes %q part of a host name. Set a slug that is known at import, of lower-case letters, digits and single hyphens.", slug)
	}
	if first := slugs.take(slug, in); first != nil {
		c.errorf(in, "slug", "Duplicate app slug", "%s already has the slug %q. Give each app of a template its own.", first.Address, slug)
	}
	app := &proto.App{
		Id:           block.text("id"),
		Slug:         slug,
		DisplayName:  cmp.Or(block.text("display_name"), slug),
		Url:          block.text("url"),
		Command:      block.text("command"),
		Icon:         block.text("icon"),
		Group:        block.text("group"),
		Tooltip:      block.text("tooltip"),
		Order:        block.int64("order"),
		External:     block.flag("external"),
		Subdomain:    block.flag("subdomain"),
		Hidden:       block.flag("hidden"),
		SharingLevel: proto.AppSharingLevel(proto.AppSharingLevel_value[strings.ToUpper(block.text("share"))]),
		OpenIn:       proto.AppOpenIn_SLIM_WINDOW,
	}
	if block.text("open_in") == "tab" {
		app.OpenIn = proto.AppOpenIn_TAB
	}
	for _, check := range block.blocks("healthcheck") {
		app.Healthcheck = &proto.Healthcheck{Url: check.text("url"), Interval: check.int32("interval"), Threshold: check.int32("threshold")}
	}
	c.checkText(in, "display_name", "The display name", app.DisplayName, maxName)
	c.checkText(in, "icon", "The icon", app.Icon, maxIcon)
	c.checkText(in, "url", "The URL", app.Url, maxCommand)
	c.checkText(in, "command", "The command", app.Command, maxCommand)
	return app
}

func (c *converter) script(in *eval.Instance) *proto.Script {
	block := read(in)
	c.checkText(in, "display_name", "The display name", block.text("display_name"), maxLabel)
	c.checkText(in, "script", "The script", block.text("script"), unbounded)
	return &proto.Script{
		DisplayName:      block.text("display_name"),
		Icon:             block.text("icon"),
		Script:           block.text("script"),
		LogPath:          block.text("log_path"),
		Cron:             block.text("cron"),
		RunOnStart:       block.flag("run_on_start"),
		RunOnStop:        block.flag("run_on_stop"),
		StartBlocksLogin: block.flag("start_blocks_login"),
		TimeoutSeconds:   block.int32("timeout"),
	}
}

func (c *converter) env(in *eval.Instance, earlier []*proto.Env) *proto.Env {
	block := read(in)
	env := &proto.Env{Name: block.text("name"), Value: block.text("value"), MergeStrategy: block.text("merge_strategy")}
	c.checkText(in, "value", "The value", env.Value, unbounded)
	// Coder itself notices this only when the build is over.
	if env.MergeStrategy == "error" && env.Name != "" && slices.ContainsFunc(earlier, func(e *proto.Env) bool { return e.Name == env.Name }) {
		c.errorf(in, "name", "Duplicate environment variable",
			`Another coder_env sets %s, and %s has merge_strategy = "error". Remove one of them.`, env.Name, in.Address)
	}
	return env
}

func (c *converter) aiTasks() []*proto.AITask {
	var tasks []*proto.AITask
	for _, in := range c.listed("coder_ai_task") {
		block := read(in)
		app := block.text("app_id")
		for _, sidebar := range block.blocks("sidebar_app") {
			app = cmp.Or(app, sidebar.text("id"))
		}
		tasks = append(tasks, &proto.AITask{Id: block.text("id"), AppId: app, SidebarApp: &proto.AITaskSidebarApp{Id: app}})
	}
	return tasks
}
