package modules

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/coder-vcluster/provisionerd/internal/source/git"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

func (f *fetcher) fetchGit(ctx context.Context, u url.URL) (*archive.Files, error) {
	query := u.Query()
	for key := range query {
		if key != "ref" && key != "depth" && key != "sshkey" {
			return nil, errors.New("a git source takes only the parameters ref, depth and sshkey")
		}
	}
	const private = "a private repository needs a login in the provisioner's ~/.netrc, or a git::ssh:// source"
	client := git.Client{Access: f.Access, Unpacking: &f.unpacking, Skipped: func(submodule string) {
		f.log("Warning: the git submodule %q of %s%s is not downloaded", submodule, u.Host, u.Path)
	}}
	files, _, err := client.Clone(ctx, u, query.Get("ref"))
	switch {
	case errors.Is(err, git.ErrNoRef):
		err = fmt.Errorf("%w; check ?ref= in the source", err)
	case errors.Is(err, git.ErrRefused), errors.Is(err, git.ErrNoRepository):
		err = fmt.Errorf("%w; %s", err, private)
	case errors.Is(err, archive.ErrLimit):
		err = fmt.Errorf("%w; with a branch or tag as ?ref=, the history is not downloaded", err)
	}
	return files, err
}
