// Package helmchart gets charts from HTTP and OCI repositories and from templates, and renders
// them with Helm's own library. It runs no program, and talks to no cluster.
package helmchart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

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
		if err := writeWhole(file, archive); err != nil {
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
	if name, version := loaded.Name(), strings.TrimPrefix(loaded.Metadata.Version, "v"); name != want.Name || version != strings.TrimPrefix(want.Version, "v") {
		return fmt.Errorf("the download is the chart %s %s", name, version)
	}
	return nil
}

// writeWhole lets no other process see half of a file.
func writeWhole(file string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(file), ".download-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), file)
}
