package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisioner"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// agents returns the complete agents, by the address of the resource that shows
// them. An agent without a resource, as in a stopped workspace, is left out.
func (c *converter) agents() map[string][]*proto.Agent {
	byResource := map[string][]*proto.Agent{}
	var placed []owner
	taken := names{}
	for _, in := range c.byType["coder_agent"] {
		c.checkAgentName(in, taken)
		agent := c.agent(in)
		hosts := c.hosts(in)
		for _, address := range hosts {
			byResource[address] = append(byResource[address], agent)
		}
		if len(hosts) > 0 {
			placed = append(placed, owner{
				instance: in, id: agent.Id, agent: agent,
				apps: &agent.Apps, scripts: &agent.Scripts, envs: &agent.ExtraEnvs,
			})
		}
	}
	c.attach(placed)
	return byResource
}

func (c *converter) hosts(agent *eval.Instance) []string {
	if address, ok := c.options.Agents[agent.Address]; ok {
		return []string{address}
	}
	var addresses []string
	for _, in := range c.nearest(func(block *eval.Block) int { return c.graph.distance(block, agent.Block) }) {
		addresses = append(addresses, in.Address)
	}
	return addresses
}

func (c *converter) checkAgentName(in *eval.Instance, taken names) {
	name := in.Block.Name
	c.checkText(in, "", "The agent's name", name, maxName)
	if !provisioner.AgentNameRegex.MatchString(name) {
		c.errorf(in, "", "Invalid agent name",
			"Coder makes %q part of a host name. Use only letters, digits and single hyphens between them.", name)
	}
	if first := taken.take(strings.ToLower(name), in); first != nil {
		c.errorf(in, "", "Duplicate agent name",
			"Coder knows an agent by its block's name, ignoring case, and cannot tell %s from %s. Give each agent a block with a name of its own.",
			in.Address, first.Address)
	}
}

func (c *converter) agent(in *eval.Instance) *proto.Agent {
	block := read(in)
	agent := &proto.Agent{
		Id:                       block.text("id"),
		Name:                     in.Block.Name,
		OperatingSystem:          block.text("os"),
		Architecture:             block.text("arch"),
		Directory:                block.text("dir"),
		Env:                      block.textMap("env"),
		ConnectionTimeoutSeconds: block.int32("connection_timeout"),
		TroubleshootingUrl:       block.text("troubleshooting_url"),
		MotdFile:                 block.text("motd_file"),
		Order:                    block.int64("order"),
		ApiKeyScope:              block.text("api_key_scope"),
		Auth:                     &proto.Agent_InstanceId{},
		Scripts:                  inlineScripts(block),
		DisplayApps:              displayApps(block),
		ResourcesMonitoring:      monitors(block),
	}
	c.checkText(in, "dir", "The directory", agent.Directory, maxDirectory)
	if block.text("auth") == "token" {
		agent.Auth = &proto.Agent_Token{Token: block.text("token")}
	}
	for _, name := range []string{"startup_script", "shutdown_script"} {
		c.checkText(in, name, "The script", block.text(name), unbounded)
	}
	for _, name := range slices.Sorted(maps.Keys(agent.Env)) {
		c.checkText(in, "env", "A variable's value", agent.Env[name], unbounded)
	}
	for i, item := range block.blocks("metadata") {
		path := fmt.Sprintf("metadata.%d.", i)
		c.checkText(in, path+"key", "A metadata key", item.text("key"), maxLabel)
		c.checkText(in, path+"display_name", "A metadata display name", item.text("display_name"), maxLabel)
		c.checkText(in, path+"script", "A metadata script", item.text("script"), maxScript)
		agent.Metadata = append(agent.Metadata, &proto.Agent_Metadata{
			Key:         item.text("key"),
			DisplayName: item.text("display_name"),
			Script:      item.text("script"),
			Interval:    item.int64("interval"),
			Timeout:     item.int64("timeout"),
			Order:       item.int64("order"),
		})
	}
	return agent
}

func inlineScripts(agent object) []*proto.Script {
	var scripts []*proto.Script
	if script := agent.text("startup_script"); script != "" {
		scripts = append(scripts, &proto.Script{
			Script: script, RunOnStart: true, StartBlocksLogin: agent.text("startup_script_behavior") == "blocking",
			DisplayName: "Startup Script", Icon: "/emojis/25b6-fe0f.png", LogPath: "coder-startup-script.log",
		})
	}
	if script := agent.text("shutdown_script"); script != "" {
		scripts = append(scripts, &proto.Script{
			Script: script, RunOnStop: true,
			DisplayName: "Shutdown Script", Icon: "/emojis/25c0.png", LogPath: "coder-shutdown-script.log",
		})
	}
	return scripts
}

func displayApps(agent object) *proto.DisplayApps {
	blocks := agent.blocks("display_apps")
	if len(blocks) == 0 {
		return provisionersdk.DefaultDisplayApps()
	}
	apps := blocks[0]
	return &proto.DisplayApps{
		Vscode:               apps.flag("vscode"),
		VscodeInsiders:       apps.flag("vscode_insiders"),
		WebTerminal:          apps.flag("web_terminal"),
		SshHelper:            apps.flag("ssh_helper"),
		PortForwardingHelper: apps.flag("port_forwarding_helper"),
	}
}

func monitors(agent object) *proto.ResourcesMonitoring {
	monitors := &proto.ResourcesMonitoring{}
	for _, block := range agent.blocks("resources_monitoring") {
		for _, memory := range block.blocks("memory") {
			monitors.Memory = &proto.MemoryResourceMonitor{Enabled: memory.flag("enabled"), Threshold: memory.int32("threshold")}
		}
		for _, volume := range block.blocks("volume") {
			monitors.Volumes = append(monitors.Volumes, &proto.VolumeResourceMonitor{
				Path: volume.text("path"), Enabled: volume.flag("enabled"), Threshold: volume.int32("threshold"),
			})
		}
	}
	return monitors
}
