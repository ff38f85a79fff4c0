package coder

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// ProviderSchema describes the provider "coder" block.
func (*block) ProviderSchema() *eval.Schema {
	return &eval.Schema{Attributes: map[string]*eval.Attribute{
		"url": {Type: cty.String, Optional: true, Description: "Where agents reach Coder, if not at its access URL."},
	}}
}

// ProviderURL returns the url in the arguments of a provider "coder" block, or "" if it has none.
func ProviderURL(arguments cty.Value) string {
	if arguments == cty.NilVal {
		return ""
	}
	return text(arguments.GetAttr("url"))
}

// accessURL returns where an instance is to find Coder.
func (j job) accessURL(in *instance) (*url.URL, error) {
	if given := ProviderURL(in.Provider); given != "" {
		access, err := url.Parse(given)
		if err != nil || access.Hostname() == "" || access.Scheme != "http" && access.Scheme != "https" {
			return nil, errors.New(`the url of the provider "coder" must begin with http:// or https:// and a host, as in "http://coder.coder.svc"`)
		}
		return access, nil
	}
	// The stand-in for a job that names no server is that of Coder's provider.
	access, err := url.Parse(cmp.Or(j.req.GetMetadata().GetCoderUrl(), "https://mydeployment.coder.com"))
	if err != nil {
		return nil, fmt.Errorf("read Coder's access URL: %w", err)
	}
	return access, nil
}
