package coder

// removedAttributes returns what to write in place of the attributes that Coder's provider has dropped from a type.
func removedAttributes(typeName string) map[string]string {
	owner := func(attribute string) string {
		return `Use data.coder_workspace_owner.me.` + attribute + `, and add data "coder_workspace_owner" "me" {}.`
	}
	removed := map[string]map[string]string{
		"coder_workspace": {
			"owner": owner("name"), "owner_id": owner("id"), "owner_name": owner("full_name"), "owner_email": owner("email"), "owner_groups": owner("groups"),
			"owner_session_token": owner("session_token"), "owner_oidc_access_token": owner("oidc_access_token"),
		},
		"coder_agent": {
			"startup_script_timeout":  "Use a coder_script with run_on_start and a timeout.",
			"shutdown_script_timeout": "Use a coder_script with run_on_stop and a timeout.",
			"login_before_ready":      "Use startup_script_behavior.",
		},
		"coder_app": {"name": "Use slug and display_name.", "relative_path": "Use subdomain, which means the opposite."},
	}[typeName]
	for name, instead := range removed {
		removed[name] = "Coder's provider has removed it, and the version that required_providers pins is not used here. " + instead
	}
	return removed
}
