package modules

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/source/git"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

const (
	// maxUnpackedBytes bounds all of a template's packages together.
	maxUnpackedBytes = 128 << 20
	// maxReferrals bounds a chain of servers that each name another location.
	maxReferrals = 5
)

// fetcher downloads packages, and asks no server the same thing twice.
type fetcher struct {
	log func(format string, args ...any)
	fetch.Access

	services memo[*url.URL]
	versions memo[[]string]
	located  memo[*location]
	packages memo[download]
	unpacked atomic.Int64
	// unpacking lets one package at a time take the memory for that.
	unpacking sync.Mutex
}

// download is a package's files and the module's folder among them.
type download struct {
	files   *archive.Files
	dir     string
	version string
}

func newFetcher(opts Options) *fetcher {
	var logging sync.Mutex
	f := &fetcher{Access: fetch.Access{Env: opts.Environ}}
	f.log = func(format string, args ...any) {
		if opts.Log != nil {
			logging.Lock()
			defer logging.Unlock()
			opts.Log(fmt.Sprintf(format, args...))
		}
	}
	if opts.Client != nil && opts.Client.Transport != nil {
		f.Transport = opts.Client.Transport
	}
	return f
}

func (f *fetcher) fetch(ctx context.Context, key string, src source, wanted constraint) (download, error) {
	if src.registry == nil {
		f.log("Downloading %s for %s", src, key)
		return f.fetchLocation(ctx, src.remote, 0)
	}

	version, err := f.pickVersion(ctx, src.registry.Package, wanted)
	if err != nil {
		return download{}, err
	}
	f.log("Downloading %s %s for %s", src, version, key)
	loc, err := f.locate(ctx, src.registry.Package, version)
	if err != nil {
		return download{}, err
	}
	pkg, err := f.fetchLocation(ctx, loc, 0)
	if err != nil {
		return download{}, fmt.Errorf("version %s, from %s: %w", version, loc, err)
	}
	pkg.version = version
	return pkg.enter(src.registry.Subdir)
}

func (f *fetcher) fetchLocation(ctx context.Context, loc *location, referrals int) (download, error) {
	// With referrals in the key, a server that refers to itself cannot make the memo wait for itself.
	pkg, err := f.packages.get(fmt.Sprint(referrals, loc.git, loc.url), func() (download, error) {
		if err := f.count(0); err != nil {
			return download{}, err
		}
		if !loc.git {
			return f.fetchArchive(ctx, *loc.url, referrals)
		}
		return f.keep(f.fetchGit(ctx, *loc.url))
	})
	if err != nil {
		return download{}, err
	}
	return pkg.enter(loc.subdir)
}

// keep counts a package that was just unpacked.
func (f *fetcher) keep(files *archive.Files, err error) (download, error) {
	if err == nil {
		err = f.count(files.Size())
	}
	if err != nil {
		return download{}, err
	}
	return download{files: files, dir: "."}, nil
}

// count adds to the size of the template's packages, and holds it to its limit.
func (f *fetcher) count(bytes int64) error {
	if f.unpacked.Add(bytes) > maxUnpackedBytes {
		return fmt.Errorf("the template's modules are together %w of %d MiB", archive.ErrLimit, maxUnpackedBytes>>20)
	}
	return nil
}

func (f *fetcher) fetchArchive(ctx context.Context, u url.URL, referrals int) (download, error) {
	query := u.Query()
	if !query.Has("archive") && !hasArchiveSuffix(u.Path) {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&terraform-get=1", "&")
	}
	// These two are for the client. The rest stays byte for byte, as it may be signed.
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		return strings.HasPrefix(pair, "archive=") || strings.HasPrefix(pair, "checksum=")
	}), "&")

	client := f.Client(&u, f.Env.BasicAuth(&u))
	u.User = nil
	step := ram.From(ctx).Step()
	defer step.Release()
	reply, err := fetch.Get(ram.With(ctx, step), client, &u, fetch.MaxBytes)
	if err != nil {
		return download{}, err
	}
	if next := reply.Header.Get(locationHeader); next != "" {
		if referrals == maxReferrals {
			return download{}, fmt.Errorf("the server referred to another location more than %d times", maxReferrals)
		}
		loc, err := referredLocation(&u, next)
		if err != nil {
			return download{}, err
		}
		return f.fetchLocation(ctx, loc, referrals+1)
	}
	if err := verify(reply.Body, query.Get("checksum")); err != nil {
		return download{}, err
	}
	f.unpacking.Lock()
	defer f.unpacking.Unlock()
	return f.keep(archive.ReadPackage(ram.From(ctx), reply.Body))
}

func hasArchiveSuffix(name string) bool {
	return slices.Contains([]string{".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz"}, path.Ext(name))
}

func verify(data []byte, checksum string) error {
	if checksum == "" {
		return nil
	}
	want := strings.TrimPrefix(checksum, "sha256:")
	if len(want) != 2*sha256.Size {
		return errors.New("only a checksum of the form sha256:HEX is supported")
	}
	if got := sha256.Sum256(data); !strings.EqualFold(hex.EncodeToString(got[:]), want) {
		return fmt.Errorf("its checksum is sha256:%x, not the one in the source", got)
	}
	return nil
}

// enter descends to a folder. It may be a pattern, which is how registries name
// the one folder at the top of GitHub's archives.
func (d download) enter(subdir string) (download, error) {
	if subdir == "" {
		return d, nil
	}
	matches, err := fs.Glob(d.files, path.Join(d.dir, subdir))
	if err != nil {
		return download{}, fmt.Errorf("the folder %q: %w", subdir, err)
	}
	matches = slices.DeleteFunc(matches, func(name string) bool {
		stat, err := d.files.Stat(name)
		return err != nil || !stat.IsDir()
	})
	if len(matches) == 0 {
		return download{}, fmt.Errorf("the package has no folder %q; check the part of the source after //", subdir)
	}
	if len(matches) > 1 {
		return download{}, fmt.Errorf("%q matches %d folders of the package, and must match one", subdir, len(matches))
	}
	d.dir = matches[0]
	return d, nil
}

// memo computes each key's result once, however many ask at the same time.
type memo[V any] struct{ results sync.Map }

func (m *memo[V]) get(key string, compute func() (V, error)) (V, error) {
	once, _ := m.results.LoadOrStore(key, sync.OnceValues(compute))
	return once.(func() (V, error))()
}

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
