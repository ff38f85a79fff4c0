package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
)

// Login is how the operator says to reach Coder.
type Login struct {
	client.Login
	// Key, else PSK, else the login's session authenticates the daemon.
	Key, PSK string
	// Organization is a name or an id; empty for the default one.
	Organization string
	// Tags are key=value pairs.
	Tags []string
}

// Coder is a server, and what a daemon presents to it.
type Coder struct {
	// API is authenticated by the session token, if there is one.
	API *codersdk.Client
	// Tags are those that the daemon asks for: none with a key, which has its own.
	Tags  map[string]string
	login Login
}

// NewCoder checks a login, without using the network.
func NewCoder(login Login) (*Coder, error) {
	api, err := login.Client(login.Key+login.PSK == "")
	if err != nil {
		return nil, err
	}
	// A Secret made from a file often ends in a newline, which no header may hold.
	login.Key, login.PSK = strings.TrimSpace(login.Key), strings.TrimSpace(login.PSK)
	c := &Coder{API: api, login: login, Tags: map[string]string{}}
	switch {
	case login.Key != "" && login.PSK != "":
		return nil, errors.New("both a provisioner key and a pre-shared key are set: give only one")
	case login.Key != "" && len(login.Tags) > 0:
		return nil, errors.New("a provisioner key fixes the daemon's tags: remove --tag, and give the tags to `coder provisioner keys create`")
	case login.Key != "":
		return c, nil
	case login.PSK == "" && api.SessionToken() == "":
		return nil, errors.New("no credential is set: give CODER_PROVISIONER_DAEMON_KEY, CODER_PROVISIONER_DAEMON_PSK or CODER_SESSION_TOKEN")
	case len(login.Tags) == 0:
		login.Tags = []string{engine.DefaultTag}
	}
	for _, tag := range login.Tags {
		key, value, _ := strings.Cut(tag, "=")
		if key == "" || value == "" {
			return nil, fmt.Errorf("the tag %q is not of the form key=value", tag)
		}
		c.Tags[key] = value
	}
	return c, nil
}

// Dial is a [Dialer].
func (c *Coder) Dial(ctx context.Context, worker string) (proto.DRPCProvisionerDaemonClient, error) {
	organization, err := c.Organization(ctx)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	conn, err := c.API.ServeProvisionerDaemon(ctx, codersdk.ServeProvisionerDaemonRequest{
		Name:         worker,
		Organization: organization,
		// Coder knows no other type; tags route the jobs.
		Provisioners:   []codersdk.ProvisionerType{codersdk.ProvisionerTypeTerraform},
		Tags:           c.Tags,
		PreSharedKey:   c.login.PSK,
		ProvisionerKey: c.login.Key,
	})
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return conn, nil
}

// Organization returns the id of the organization to serve, or uuid.Nil for the
// default one or that of the key.
func (c *Coder) Organization(ctx context.Context) (uuid.UUID, error) {
	name := cmp.Or(c.login.Organization, codersdk.DefaultOrganization)
	if c.login.Key != "" || name == codersdk.DefaultOrganization {
		return uuid.Nil, nil
	}
	if id, err := uuid.Parse(name); err == nil {
		return id, nil
	}
	if c.API.SessionToken() == "" {
		return uuid.Nil, &RefusedError{BadRequest, "a pre-shared key serves the default organization only: remove --org, or use a provisioner key"}
	}
	organization, err := c.API.OrganizationByName(ctx, url.PathEscape(name))
	return organization.ID, err
}

// Credential names what the daemon authenticates with.
func (c *Coder) Credential() string {
	switch {
	case c.login.Key != "":
		return "provisioner key (CODER_PROVISIONER_DAEMON_KEY)"
	case c.login.PSK != "":
		return "pre-shared key (CODER_PROVISIONER_DAEMON_PSK)"
	default:
		return "session token (CODER_SESSION_TOKEN)"
	}
}
