// Package git reads one commit of a repository into memory, over HTTP or SSH and
// with no git program. Modules and manifests share it.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// ErrNoRef says that a repository answers, and has no such ref.
var ErrNoRef = errors.New("the repository has no branch, tag or commit")

var (
	// ErrRefused says that the server wants credentials, or other ones.
	ErrRefused = errors.New("the server refused access")
	// ErrNoRepository says that the server answers, and has no repository at the URL.
	ErrNoRepository = errors.New("the server has no such repository")
)

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// session is one conversation with git-upload-pack. go-git's Clone is not
// used, as its transports are global and it bounds nothing that it receives.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// Client reads repositories. Its zero value has no credentials.
type Client struct {
	fetch.Access
	// Skipped, if set, is told of each submodule, since those are not downloaded.
	Skipped func(submodule string)
	// Unpacking, if set, is locked while a download is unpacked, which takes the most memory.
	Unpacking sync.Locker
}

// Resolve returns the commit of a branch or tag without downloading it. It is empty for a ref that may be a commit.
func (c Client) Resolve(ctx context.Context, repository url.URL, ref string) (string, error) {
	session, refs, err := c.advertised(ctx, repository)
	if err != nil {
		return "", err
	}
	defer session.Close()
	if hash, ok := refs.Peeled["refs/tags/"+strings.TrimPrefix(ref, "refs/tags/")]; ok {
		return hash.String(), nil
	}
	if hash, ok := wantable(refs, ref); ok {
		return hash.String(), nil
	}
	if commitID.MatchString(ref) {
		return "", nil
	}
	return "", errNoSuchRef(ref)
}

func (c Client) advertised(ctx context.Context, u url.URL) (session, *packp.AdvRefs, error) {
	session, err := c.open(ctx, u)
	if err != nil {
		return nil, nil, err
	}
	refs, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		session.Close()
		return nil, nil, explain(err)
	}
	return session, refs, nil
}

// Clone returns the files and the commit that a ref names, by default the default branch.
func (c Client) Clone(ctx context.Context, u url.URL, ref string) (*archive.Files, string, error) {
	session, refs, err := c.advertised(ctx, u)
	if err != nil {
		return nil, "", err
	}
	defer session.Close()
	request, id, err := requestFor(refs, ref)
	if err != nil {
		return nil, "", err
	}
	response, err := session.UploadPack(ctx, request)
	if err != nil && strings.Contains(err.Error(), "not our ref") {
		return nil, "", errNoSuchRef(id)
	}
	if err != nil {
		return nil, "", explain(err)
	}
	defer response.Close()
	step := ram.From(ctx).Step()
	defer step.Release()
	pack, err := fetch.ReadAll(step, response)
	if err != nil {
		return nil, "", explain(err)
	}
	if c.Unpacking != nil {
		c.Unpacking.Lock()
		defer c.Unpacking.Unlock()
	}
	return checkout(ctx, pack, id, func(submodule string) {
		if c.Skipped != nil {
			c.Skipped(submodule)
		}
	})
}

func (c Client) open(ctx context.Context, u url.URL) (session, error) {
	if u.Scheme == "ssh" {
		return c.dialSSH(ctx, &u)
	}
	// go-git never sees the credential, and so cannot put it in an error.
	client := c.Client(&u, c.Env.BasicAuth(&u))
	u.User, u.RawQuery, u.Path, u.RawPath = nil, "", strings.TrimSuffix(u.Path, "/"), ""
	endpoint, err := transport.NewEndpoint(u.String())
	if err != nil {
		return nil, err
	}
	return githttp.NewClient(client).NewUploadPackSession(endpoint, nil)
}

// requestFor asks for as little as the server allows, and returns the id, or
// the start of it, of the object to check out.
func requestFor(refs *packp.AdvRefs, ref string) (*packp.UploadPackRequest, string, error) {
	request := packp.NewUploadPackRequest()
	// Azure DevOps refuses a client without multi_ack, which changes nothing for one that has no
	// objects. go-git hides whether the server offers it, as all do.
	_ = request.Capabilities.Set(capability.MultiACK) // Fails only for a capability that takes arguments.
	if refs.Capabilities.Supports(capability.OFSDelta) {
		_ = request.Capabilities.Set(capability.OFSDelta)
	}

	if hash, ok := wantable(refs, ref); ok {
		request.Wants = []plumbing.Hash{hash}
		if refs.Capabilities.Supports(capability.Shallow) {
			_ = request.Capabilities.Set(capability.Shallow)
			request.Depth = packp.DepthCommits(1)
		}
		return request, hash.String(), nil
	}
	if !commitID.MatchString(ref) {
		return nil, "", errNoSuchRef(ref)
	}
	// The server cannot be asked for this commit, so it is sought in the history.
	for _, name := range slices.Sorted(maps.Keys(refs.References)) {
		if name := plumbing.ReferenceName(name); name.IsBranch() || name.IsTag() {
			request.Wants = append(request.Wants, refs.References[name.String()])
		}
	}
	return request, strings.ToLower(ref), nil
}

// wantable finds the object that ref names, if the server sends it by itself.
func wantable(refs *packp.AdvRefs, ref string) (plumbing.Hash, bool) {
	if (ref == "" || ref == "HEAD") && refs.Head != nil {
		return *refs.Head, true
	}
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/"} {
		if hash, ok := refs.References[prefix+ref]; ok {
			return hash, true
		}
	}
	if !plumbing.IsHash(ref) {
		return plumbing.ZeroHash, false
	}
	hash := plumbing.NewHash(ref)
	return hash, refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) ||
		slices.Contains(slices.Collect(maps.Values(refs.References)), hash)
}

func errNoSuchRef(ref string) error { return fmt.Errorf("%w %q", ErrNoRef, cmp.Or(ref, "HEAD")) }

// explain turns go-git's errors into this package's. It also keeps a server's error page out of the message.
func explain(err error) error {
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return ErrRefused
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return ErrNoRepository
	case errors.Is(err, archive.ErrLimit), errors.Is(err, ram.ErrLimit):
		return err
	}
	return fmt.Errorf("git: %.300s", fetch.WithoutURL(err).Error())
}
