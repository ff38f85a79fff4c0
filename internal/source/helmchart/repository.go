// Package helmchart gets charts from HTTP and OCI repositories and from templates, and renders
// them with Helm's own library. It runs no program, and talks to no cluster. Helm chooses the versions,
// but its downloader is not used: that has no bounds on memory, takes no context, and keeps its files in a home folder.
package helmchart

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/natefinch/atomic"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

const (
	// maxArchive bounds a chart. Helm could not store the release of a larger one.
	maxArchive = 8 << 20
	// maxStored is what a Secret leaves for a vcluster's chart, which is stored beside the objects made from it.
	maxStored = 512 << 10
	// downloadTimeout bounds all requests for one chart.
	downloadTimeout = time.Minute
)

// Repositories gets charts with the operator's credentials. It is safe for concurrent use, also by several processes.
type Repositories struct {
	fetch.Access
	// CacheDir keeps each chart that has been downloaded. If it is empty, none is kept.
	CacheDir string

	// login is a template's own, for the repository alone unless passLogin is set.
	login     *url.Userinfo
	passLogin bool
}

// Get returns the archive of a vcluster's chart, from the cache if it is there. warn is told if the cache cannot be written.
func (r Repositories) Get(ctx context.Context, chart spec.Chart, warn func(error)) ([]byte, error) {
	archive, err := r.get(ctx, chart, warn)
	if len(archive) > maxStored {
		return nil, fmt.Errorf("the chart is larger than %d KiB", maxStored>>10)
	}
	return archive, err
}

// get takes an exact version.
func (r Repositories) get(ctx context.Context, chart spec.Chart, warn func(error)) ([]byte, error) {
	file := filepath.Join(r.CacheDir, fmt.Sprintf("%s-%s-%s.tgz", url.PathEscape(chart.Name), chart.Version, spec.Digest(strings.TrimSuffix(chart.Repo, "/"))))
	if archive, err := os.ReadFile(file); r.CacheDir != "" && err == nil && checkArchive(archive, chart) == nil {
		return archive, nil
	}
	repo, err := url.Parse(chart.Repo)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	download := r.downloadHTTP
	if IsOCI(chart) {
		download = r.downloadOCI
	}
	archive, err := download(ctx, repo, chart)
	if err == nil {
		err = checkArchive(archive, chart)
	}
	if err != nil {
		return nil, err
	}
	if r.CacheDir != "" {
		// No other process sees half of the file.
		if err := cmp.Or(os.MkdirAll(r.CacheDir, 0o700), atomic.WriteFile(file, bytes.NewReader(archive))); err != nil {
			warn(err)
		}
	}
	return archive, nil
}

// IsOCI says whether a chart is in an OCI registry.
func IsOCI(chart spec.Chart) bool { return strings.HasPrefix(chart.Repo, "oci://") }

// checkArchive fails unless an archive holds the chart that was asked for.
func checkArchive(archive []byte, want spec.Chart) error {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return fmt.Errorf("the download is not a chart: %w", err)
	}
	// Helm takes 1.2.3+build for 1.2.3, and whatever chart lies at a registry's path.
	if _, err := registry.GetTagMatchingVersionOrConstraint([]string{loaded.Metadata.Version}, want.Version); err != nil || loaded.Name() != want.Name && !IsOCI(want) {
		return fmt.Errorf("the download is the chart %s %s", loaded.Name(), loaded.Metadata.Version)
	}
	return nil
}
