package metadata

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// ownPrefix begins the resource types that Terraform does not have.
const ownPrefix = "workspace_"

// shown reports whether Coder lists an instance as a resource. Oddly, that
// includes coder_env and the other types that it learned late.
func shown(in *eval.Instance) bool {
	switch in.Block.Type {
	case "coder_agent", "coder_agent_instance", "coder_app", "coder_metadata", "coder_script":
		return false
	}
	return in.Block.Mode == eval.Managed
}

func (c *converter) resources() []*proto.Resource {
	agents, descriptions := c.agents(), c.descriptions()
	var resources []*proto.Resource
	for _, in := range c.instances {
		if !shown(in) {
			continue
		}
		c.checkText(in, "", "The resource's name", in.Block.Name, maxName)
		resource := &proto.Resource{Name: in.Block.Name, Type: in.Block.Type, ModulePath: in.Module, Agents: agents[in.Address]}
		if description := descriptions[in.Address]; description != nil {
			c.describe(resource, description)
		}
		c.addExtra(resource, in)
		resources = append(resources, resource)
	}
	return resources
}

// descriptions finds each resource's coder_metadata, by the resource's address.
func (c *converter) descriptions() names {
	descriptions := names{}
	for _, in := range c.byType["coder_metadata"] {
		for _, target := range c.described(in) {
			if first := descriptions.take(target.Address, in); first != nil {
				c.errorf(in, "resource_id", "Duplicate coder_metadata",
					"%s and %s both describe %s. Put their items into one block.", first.Address, in.Address, target.Address)
				break
			}
		}
	}
	return descriptions
}

// described returns the instances that a coder_metadata belongs to. Coder's own
// rule ignores resource_id, so that counts only for this provisioner's types.
func (c *converter) described(description *eval.Instance) []*eval.Instance {
	if id := read(description).text("resource_id"); id != "" {
		for _, in := range c.instances {
			if strings.HasPrefix(in.Block.Type, ownPrefix) && read(in).text("id") == id {
				return []*eval.Instance{in}
			}
		}
	}
	if !inGraph(description) {
		c.warnf(description, "", "coder_metadata is not shown",
			"Coder shows no metadata from a module with count or for_each. Move %s out of the module.", description.Block.Address)
		return nil
	}
	targets := c.nearest(func(block *eval.Block) int { return c.graph.distance(description.Block, block) })
	if len(targets) == 0 {
		c.warnf(description, "resource_id", "coder_metadata is not shown",
			"%s refers to no resource that Coder lists. Set resource_id to the id of one.", description.Address)
	}
	return targets
}

func (c *converter) describe(resource *proto.Resource, in *eval.Instance) {
	description := read(in)
	resource.Hide = description.flag("hide")
	resource.Icon = description.text("icon")
	resource.DailyCost = description.int32("daily_cost")
	c.checkText(in, "icon", "The icon", resource.Icon, maxIcon)

	keys := names{}
	for i, item := range description.blocks("item") {
		path := fmt.Sprintf("item.%d", i)
		entry := &proto.Resource_Metadata{
			Key:       item.text("key"),
			Value:     item.text("value"),
			Sensitive: item.flag("sensitive") || item.sensitive("value"),
			IsNull:    item.flag("is_null"),
		}
		c.checkItem(in, path, entry)
		if item.has("key") && keys.take(entry.Key, in) != nil {
			c.errorf(in, path+".key", "Duplicate metadata key", "An earlier item of %s has this key. Give each its own.", in.Address)
		}
		if c.options.Preview && item.sensitive("value") {
			entry.Value = ""
		}
		resource.Metadata = append(resource.Metadata, entry)
	}
}

// addExtra yields to the template, whose item with a null value hides a key.
func (c *converter) addExtra(resource *proto.Resource, in *eval.Instance) {
	extra := c.options.Extras[in.Address]
	resource.Icon = cmp.Or(resource.Icon, extra.Icon)
	for _, item := range extra.Items {
		if slices.ContainsFunc(resource.Metadata, func(m *proto.Resource_Metadata) bool { return m.Key == item.Key }) {
			continue
		}
		entry := &proto.Resource_Metadata{Key: item.Key, Value: item.Value, Sensitive: item.Sensitive}
		c.checkItem(in, "", entry)
		if c.options.Preview && item.Sensitive {
			entry.Value = ""
		}
		resource.Metadata = append(resource.Metadata, entry)
	}
}

// DailyCost returns what a build counts against its owner's quota.
func DailyCost(result *eval.Result) int32 {
	var cost int64
	for _, in := range result.Instances {
		if in.Block.Type == "coder_metadata" {
			cost += int64(read(in).int32("daily_cost"))
		}
	}
	return clamp(cost)
}
