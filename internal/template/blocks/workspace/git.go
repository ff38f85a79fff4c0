package workspace

import (
	"io/fs"
	"net"
	"net/url"
	"path"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func decodeGit(b body, target spec.Target, kind spec.Kind) *spec.Git {
	if !b.present() {
		return nil
	}
	git := &spec.Git{
		Source: spec.Source{URL: b.text("url"), Ref: b.text("ref")}, Path: path.Clean(strings.TrimPrefix(b.text("path"), "/")),
		Username: b.text("username"), Token: b.text("token"),
	}
	switch address, err := url.Parse(git.URL); {
	case err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" || address.RawQuery != "":
		b.invalid("url", `This is not the HTTPS URL of a repository. Write one such as "https://git.example.com/team/app.git".`)
	case address.User != nil:
		b.invalid("url", "The URL holds credentials, which the workspace's metadata would show. Give them as username and token.")
	case address.Scheme == "http" && git.Token != "" && !net.ParseIP(address.Hostname()).IsLoopback():
		b.invalid("url", "The token would travel in the clear. Use https.")
	}
	if !fs.ValidPath(git.Path) {
		b.invalid("path", "%q leads out of the repository. Name a folder or file in it.", git.Path)
	}
	if target == spec.TargetHost {
		b.fail("", "Invalid git", `What a repository holds cannot be checked at the push, so it cannot go to the host. Remove target = "host".`)
	}
	if kind == spec.KindImported {
		b.fail("", "Invalid git", "The provisioner cannot apply anything to an imported cluster at a start. Use content, which the import command carries.")
	}
	return git
}
