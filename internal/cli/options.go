package cli

import (
	"slices"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/internal/cli/config"
	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/coder/daemon"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// apiOptions say where Coder's API is, and who asks. They are those of Coder's own command line.
func apiOptions(login *client.Login) serpent.OptionSet {
	return serpent.OptionSet{
		{Flag: "url", Env: "CODER_URL", Value: serpent.StringOf(&login.URL), Description: "The address of the Coder server, if not that of your `coder login`."},
		{Flag: "token", Env: "CODER_SESSION_TOKEN", Value: serpent.StringOf(&login.Token), Description: "A user's session token or API token, if not that of your `coder login`."},
		{Flag: "global-config", Env: "CODER_CONFIG_DIR", Value: serpent.StringOf(&login.ConfigDir), Description: "The folder in which `coder login` keeps its files."},
		// These have no flag, as kubectl and `coder ssh` pass on the environment alone.
		{Name: "Keyring", Env: "CODER_USE_KEYRING", Default: "true", Value: serpent.BoolOf(&login.UseKeyring), Hidden: true},
		{Name: "Headers", Env: "CODER_HEADER", Value: serpent.StringArrayOf(&login.Headers), Hidden: true},
		{Name: "CA", Env: "CODER_CLIENT_TLS_CA_FILE", Value: serpent.StringOf(&login.CAFile), Hidden: true},
		{Name: "Certificate", Env: "CODER_CLIENT_TLS_CERT_FILE", Value: serpent.StringOf(&login.CertFile), Hidden: true},
		{Name: "Key", Env: "CODER_CLIENT_TLS_KEY_FILE", Value: serpent.StringOf(&login.KeyFile), Hidden: true},
	}
}

// ownLoginOptions have no flags for the URL and the token, for a command that kubectl or `coder ssh` may run again.
func ownLoginOptions(login *client.Login) serpent.OptionSet {
	options := apiOptions(login)
	for i := range options[:2] {
		options[i].Name, options[i].Flag, options[i].Hidden = options[i].Flag, "", true
	}
	return options
}

// loginOptions are those with which `coder provisioner start` connects.
func loginOptions(login *daemon.Login) serpent.OptionSet {
	return append(apiOptions(&login.Login), serpent.OptionSet{
		{
			Flag: "key", Env: "CODER_PROVISIONER_DAEMON_KEY", Value: serpent.StringOf(&login.Key),
			Description: "A provisioner key. It fixes the organization and the tags.",
		},
		{
			Flag: "psk", Env: "CODER_PROVISIONER_DAEMON_PSK", Value: serpent.StringOf(&login.PSK),
			Description: "The server's pre-shared key. It serves the default organization only.",
		},
		{
			Flag: "org", FlagShorthand: "O", Env: "CODER_ORGANIZATION", Value: serpent.StringOf(&login.Organization),
			Description: "The organization to serve, by name or id, if not the default one.",
		},
		{
			Flag: "tag", FlagShorthand: "t", Env: "CODER_PROVISIONERD_TAGS", Value: serpent.StringArrayOf(&login.Tags),
			Description: "Tags, as key=value, of the jobs to take. Without tags or a provisioner key: " + engine.DefaultTag + ".",
		},
	}...)
}

// settingsOptions returns the options of the operator's settings, and shows only
// some in the help. One file serves every command, so all its keys stay known.
func settingsOptions(settings *config.Settings, shown ...string) serpent.OptionSet {
	options := settings.Options()
	for i, option := range options {
		options[i].Hidden = option.Flag != "config" && !slices.Contains(shown, option.Flag)
	}
	return options
}
