package helmchart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// Load returns the chart of a helm_release. warn is told if the cache cannot be written.
func (r Repositories) Load(ctx context.Context, source spec.ChartSource, warn func(error)) (*chartv2.Chart, error) {
	if source.Files != nil {
		return LoadFiles(source.Files)
	}
	r = r.withLoginOf(source)
	ctx, cancel := context.WithTimeout(ctx, 2*downloadTimeout)
	defer cancel()
	location, err := url.Parse(cmp.Or(source.URL, source.Repo))
	if err != nil {
		return nil, err
	}
	var packed []byte
	switch {
	case source.URL != "":
		var reply fetch.Reply
		reply, err = fetch.Get(ctx, r.clientFor(location, true), location, maxArchive)
		packed = reply.Body
	case source.Digest != "":
		if packed, err = r.pullOCI(ctx, location, source.Name, source.Digest); err == nil && source.Version != "" {
			err = checkArchive(packed, source.Chart)
		}
	default:
		if source.Version, err = r.resolve(ctx, location, source.Chart); err == nil {
			packed, err = r.get(ctx, source.Chart, warn)
		}
	}
	if err != nil {
		return nil, err
	}
	return loader.LoadArchive(bytes.NewReader(packed))
}

// PackedChart is the one entry of [spec.ChartSource.Files] for a chart that the template holds as an archive.
const PackedChart = "."

// LoadFiles reads a chart of the template's own, which must hold its dependencies.
func LoadFiles(files map[string][]byte) (*chartv2.Chart, error) {
	if packed, ok := files[PackedChart]; ok {
		return loader.LoadArchive(bytes.NewReader(packed))
	}
	var buffered []*archive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(files)) {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(files[name], []byte("\uFEFF"))})
	}
	chart, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, err
	}
	for _, wanted := range chart.Metadata.Dependencies {
		if !slices.ContainsFunc(chart.Dependencies(), func(held *chartv2.Chart) bool { return held.Name() == wanted.Name }) {
			return nil, fmt.Errorf("its folder charts lacks the dependency %s; run helm dependency build there before the push", wanted.Name)
		}
	}
	return chart, nil
}

func (r Repositories) withLoginOf(source spec.ChartSource) Repositories {
	if source.Username != "" || source.Password != "" {
		r.login, r.passLogin = url.UserPassword(source.Username, source.Password), source.PassCredentials
	}
	if standard, ok := cmp.Or(r.Transport, http.DefaultTransport).(*http.Transport); ok && source.CACertificates != "" {
		roots, _ := x509.SystemCertPool() // Without one, the template's certificates are all.
		roots = cmp.Or(roots, x509.NewCertPool())
		roots.AppendCertsFromPEM([]byte(source.CACertificates))
		own := standard.Clone()
		own.TLSClientConfig, own.DisableKeepAlives = &tls.Config{RootCAs: roots}, true
		r.Transport = own
	}
	return r
}

// IsExact says whether a version is one, and not a range.
func IsExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// resolve returns the version that Helm chooses in a chart's range. An empty range has all releases.
func (r Repositories) resolve(ctx context.Context, base *url.URL, chart spec.Chart) (string, error) {
	if IsExact(chart.Version) {
		return chart.Version, nil
	}
	if IsOCI(chart) {
		tags, err := r.listOCI(ctx, base, chart.Name)
		if err != nil {
			return "", err
		}
		return registry.GetTagMatchingVersionOrConstraint(tags, chart.Version)
	}
	entry, err := r.findInIndex(ctx, base, chart)
	if err != nil {
		return "", err
	}
	return entry.Version, nil
}
