package modules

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

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/coder-vcluster/provisionerd/internal/archive"
	"github.com/coder-vcluster/provisionerd/internal/ram"
)

// ErrNoRef says that a repository answers, and has no such ref.
var ErrNoRef = errors.New("the repository has no branch, tag or commit")

var (
	errRefused      = errors.New("the server refused access")
	errNoRepository = errors.New("the server has no such repository")
)

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)

// gitSession is one conversation with git-upload-pack. go-git's Clone is not
// used, as its transports are global and it bounds nothing that it receives.
type gitSession interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

func (f *fetcher) fetchGit(ctx context.Context, u url.URL) (*archive.Files, error) {
	query := u.Query()
	for key := range query {
		if key != "ref" && key != "depth" && key != "sshkey" {
			return nil, errors.New("a git source takes only the parameters ref, depth and sshkey")
		}
	}
	const private = "a private repository needs a login in the provisioner's ~/.netrc, or a git::ssh:// source"
	files, _, err := f.clone(ctx, u, query.Get("ref"))
	switch {
	case errors.Is(err, ErrNoRef):
		err = fmt.Errorf("%w; check ?ref= in the source", err)
	case errors.Is(err, errRefused), errors.Is(err, errNoRepository):
		err = fmt.Errorf("%w; %s", err, private)
	case errors.Is(err, archive.ErrLimit):
		err = fmt.Errorf("%w; with a branch or tag as ?ref=, the history is not downloaded", err)
	}
	return files, err
}

// Clone returns the files and the commit that a ref names, by default the default branch.
func Clone(ctx context.Context, opts Options, repository url.URL, ref string) (*archive.Files, string, error) {
	return newFetcher(opts).clone(ctx, repository, ref)
}

// Resolve returns the commit of a branch or tag without downloading it. It is empty for a ref that may be a commit.
func Resolve(ctx context.Context, opts Options, repository url.URL, ref string) (string, error) {
	session, refs, err := newFetcher(opts).advertised(ctx, repository)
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
	return "", errNoRef(ref)
}

func (f *fetcher) advertised(ctx context.Context, u url.URL) (gitSession, *packp.AdvRefs, error) {
	session, err := f.openGit(ctx, u)
	if err != nil {
		return nil, nil, err
	}
	refs, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		session.Close()
		return nil, nil, explainGit(err)
	}
	return session, refs, nil
}

func (f *fetcher) clone(ctx context.Context, u url.URL, ref string) (*archive.Files, string, error) {
	session, refs, err := f.advertised(ctx, u)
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
		return nil, "", errNoRef(id)
	}
	if err != nil {
		return nil, "", explainGit(err)
	}
	defer response.Close()
	step := ram.From(ctx).Step()
	defer step.Release()
	pack, err := readAll(step, response)
	if err != nil {
		return nil, "", explainGit(err)
	}
	f.unpacking.Lock()
	defer f.unpacking.Unlock()
	return checkout(ctx, pack, id, func(submodule string) {
		f.log("Warning: the git submodule %q of %s%s is not downloaded", submodule, u.Host, u.Path)
	})
}

func (f *fetcher) openGit(ctx context.Context, u url.URL) (gitSession, error) {
	if u.Scheme == "ssh" {
		return f.dialSSH(ctx, &u)
	}
	// go-git never sees the credential, and so cannot put it in an error.
	client := f.client(&u, f.env.basicAuth(&u))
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
		return nil, "", errNoRef(ref)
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

func errNoRef(ref string) error { return fmt.Errorf("%w %q", ErrNoRef, cmp.Or(ref, "HEAD")) }

// explainGit also keeps a server's error page out of the message.
func explainGit(err error) error {
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return errRefused
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return errNoRepository
	case errors.Is(err, archive.ErrLimit), errors.Is(err, ram.ErrLimit):
		return err
	}
	return fmt.Errorf("git: %.300s", withoutURL(err).Error())
}
