package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
)

const locationHeader = "X-Terraform-Get"

// discover returns the base URL of a host's module registry. svchost's own
// discovery is not used: it takes no context and writes to the global log.
func (f *fetcher) discover(ctx context.Context, host svchost.Hostname) (*url.URL, error) {
	return f.services.get(string(host), func() (*url.URL, error) {
		reply, err := f.ask(ctx, host, &url.URL{Scheme: "https", Host: string(host), Path: "/.well-known/terraform.json"})
		if err != nil && fetch.StatusOf(err) != http.StatusNotFound {
			return nil, err
		}
		var services struct {
			Modules string `json:"modules.v1"`
		}
		if err != nil || reply.Decode(ctx, &services) != nil || services.Modules == "" {
			return nil, fmt.Errorf("%s is not a module registry: its /.well-known/terraform.json names no modules.v1; "+
				"for a git repository, start the source with git::https://", host.ForDisplay())
		}
		base, err := reply.URL.Parse(services.Modules)
		if err != nil || (base.Scheme != "https" && base.Scheme != "http") {
			return nil, fmt.Errorf("%s gives an invalid URL for modules.v1", host.ForDisplay())
		}
		return base, nil
	})
}

func (f *fetcher) pickVersion(ctx context.Context, pkg tfaddr.ModulePackage, wanted constraint) (string, error) {
	offered, err := f.versions.get(pkg.String(), func() ([]string, error) {
		base, err := f.discover(ctx, pkg.Host)
		if err != nil {
			return nil, err
		}
		reply, err := f.ask(ctx, pkg.Host, base.JoinPath(pkg.ForRegistryProtocol(), "versions"))
		if fetch.StatusOf(err) == http.StatusNotFound {
			return nil, fmt.Errorf("%s has no such module; check its name, or for a private one %s",
				pkg.Host.ForDisplay(), f.tokenAdvice(pkg.Host))
		}
		if err != nil {
			return nil, err
		}
		var listing struct {
			Modules []struct{ Versions []struct{ Version string } }
		}
		if err := reply.Decode(ctx, &listing); err != nil || len(listing.Modules) == 0 {
			return nil, fmt.Errorf("%s did not answer with a list of versions", pkg.Host.ForDisplay())
		}
		var versions []string
		for _, v := range listing.Modules[0].Versions {
			versions = append(versions, v.Version)
		}
		return versions, nil
	})
	if err != nil {
		return "", err
	}
	return wanted.pick(offered)
}

// locate asks where a version is. Terraform's protocol answers in a header, and
// OpenTofu's in the body.
func (f *fetcher) locate(ctx context.Context, pkg tfaddr.ModulePackage, version string) (*location, error) {
	return f.located.get(pkg.String()+" "+version, func() (*location, error) {
		base, err := f.discover(ctx, pkg.Host)
		if err != nil {
			return nil, err
		}
		asked := base.JoinPath(pkg.ForRegistryProtocol(), version, "download")
		reply, err := f.ask(ctx, pkg.Host, asked)
		if err != nil {
			return nil, fmt.Errorf("version %s: %w", version, err)
		}
		var body struct{ Location string }
		_ = reply.Decode(ctx, &body) // With the header, the body is empty or arbitrary.
		found := cmp.Or(body.Location, reply.Header.Get(locationHeader))
		if found == "" {
			return nil, fmt.Errorf("%s gave no location for version %s", pkg.Host.ForDisplay(), version)
		}
		return referredLocation(asked, found)
	})
}

// referredLocation reads a location that the server at base gave.
func referredLocation(base *url.URL, raw string) (*location, error) {
	if strings.HasPrefix(raw, "/") || strings.HasPrefix(raw, "./") || strings.HasPrefix(raw, "../") {
		absolute, err := base.Parse(raw)
		if err != nil {
			return nil, errors.New("the server gave a malformed location")
		}
		raw = absolute.String()
	}
	loc, err := parseLocation(raw)
	if err != nil {
		return nil, fmt.Errorf("the server gave a location that cannot be used: %w", err)
	}
	return loc, nil
}

// ask makes a request of the registry protocol, with the host's token.
func (f *fetcher) ask(ctx context.Context, host svchost.Hostname, u *url.URL) (fetch.Reply, error) {
	var authorization string
	if token := token(f.Env, host); token != "" {
		authorization = "Bearer " + token
	}
	r, err := fetch.Get(ctx, f.Client(&url.URL{Scheme: "https", Host: string(host)}, authorization), u, maxAnswerBytes)
	if code := fetch.StatusOf(err); code == http.StatusUnauthorized || code == http.StatusForbidden {
		return r, fmt.Errorf("%w; %s", err, f.tokenAdvice(host))
	}
	return r, err
}

func (f *fetcher) tokenAdvice(host svchost.Hostname) string {
	name := tokenPrefix + strings.NewReplacer(".", "_", "-", "__").Replace(string(host))
	if token(f.Env, host) != "" {
		return "check the token in " + name
	}
	return "set " + name + " in the provisioner's environment"
}

const maxAnswerBytes = 16 << 20

const tokenPrefix = "TF_TOKEN_"

// token finds a registry's token. In the variable's name, _ stands for a dot
// and __ for a hyphen.
func token(e fetch.Environment, host svchost.Hostname) string {
	for _, entry := range slices.Backward(e) {
		name, value, _ := strings.Cut(entry, "=")
		encoded, ok := strings.CutPrefix(name, tokenPrefix)
		if !ok {
			continue
		}
		given := strings.NewReplacer("__", "-", "_", ".").Replace(encoded)
		if named, err := svchost.ForComparison(svchost.ForDisplay(given)); err == nil && named == host {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
