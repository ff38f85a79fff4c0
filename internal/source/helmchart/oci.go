package helmchart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// chartLayer is the media type of the layer that `helm push` puts the archive in.
const chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

func (r Repositories) registry(repo *url.URL, name string) (*remote.Repository, error) {
	registry, err := remote.NewRepository(path.Join(repo.Host, repo.Path, name))
	if err != nil {
		return nil, err
	}
	login := r.registryLogin
	if r.login != nil {
		password, _ := r.login.Password()
		login = auth.StaticCredential(repo.Host, auth.Credential{Username: r.login.Username(), Password: password})
	}
	registry.Client = &auth.Client{Client: r.Client(repo, ""), Cache: auth.NewCache(), Credential: login}
	return registry, nil
}

// listOCI returns the versions of a chart as Helm lists them, the newest first.
func (r Repositories) listOCI(ctx context.Context, repo *url.URL, name string) (versions []string, _ error) {
	registry, err := r.registry(repo, name)
	if err != nil {
		return nil, err
	}
	var found semver.Collection
	err = registry.Tags(ctx, "", func(tags []string) error {
		for _, tag := range tags {
			if version, err := semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
				found = append(found, version)
			}
		}
		return nil
	})
	sort.Sort(sort.Reverse(found))
	for _, version := range found {
		versions = append(versions, version.String())
	}
	return versions, fetch.WithoutURL(err)
}

func (r Repositories) downloadOCI(ctx context.Context, repo *url.URL, chart spec.Chart) ([]byte, error) {
	// A tag cannot hold a plus sign, so Helm writes an underscore.
	return r.pullOCI(ctx, repo, chart.Name, strings.ReplaceAll(chart.Version, "+", "_"))
}

// pullOCI takes a tag or a digest.
func (r Repositories) pullOCI(ctx context.Context, repo *url.URL, name, reference string) ([]byte, error) {
	registry, err := r.registry(repo, name)
	if err != nil {
		return nil, err
	}
	described, body, err := registry.FetchReference(ctx, reference)
	if err != nil {
		return nil, fetch.WithoutURL(err)
	}
	defer body.Close()
	var manifest ocispec.Manifest
	text, err := content.ReadAll(fetch.Limit(body, maxArchive), described)
	if err == nil {
		err = document.Reader{}.JSON(text, &manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return layer.MediaType == chartLayer })
	switch {
	case i < 0:
		return nil, errors.New("that tag is not a Helm chart")
	case manifest.Layers[i].Size > maxArchive:
		return nil, fmt.Errorf("the chart is larger than %d KiB", maxArchive>>10)
	}
	archive, err := content.FetchAll(ctx, registry, manifest.Layers[i])
	return archive, fetch.WithoutURL(err)
}

// registryLogin looks in the netrc file, and then in the file that `helm registry login` writes.
func (r Repositories) registryLogin(ctx context.Context, host string) (auth.Credential, error) {
	if login := r.Env.NetrcLogin(&url.URL{Host: host}); login != nil {
		password, _ := login.Password()
		return auth.Credential{Username: login.Username(), Password: password}, nil
	}
	file := cmp.Or(r.Env.Get("HELM_REGISTRY_CONFIG"), r.Env.Home(".config/helm/registry/config.json"))
	store, err := credentials.NewFileStore(file)
	if err == nil {
		var login auth.Credential
		if login, err = credentials.Credential(store)(ctx, host); err == nil {
			return login, nil
		}
	}
	// The library's message may quote the file.
	return auth.EmptyCredential, fmt.Errorf("%s is not a readable Docker configuration with logins", file)
}
