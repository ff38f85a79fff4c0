package helmchart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sort"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/registry"
	repo "helm.sh/helm/v4/pkg/repo/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func (r Repositories) downloadHTTP(ctx context.Context, base *url.URL, chart spec.Chart) ([]byte, error) {
	client := r.clientFor(base, true)
	// ChartMuseum, which serves vcluster's own repository, has every chart at this path. That saves its index, which lists thousands.
	usual, err := fetch.Get(ctx, client, base.JoinPath("charts", chart.Name+"-"+chart.Version+".tgz"), maxArchive)
	if err == nil && checkArchive(usual.Body, chart) == nil {
		return usual.Body, nil
	}
	if err != nil && fetch.StatusOf(err) == 0 {
		return nil, err
	}
	entry, err := r.findInIndex(ctx, base, chart)
	if err != nil {
		return nil, err
	}
	resolved, resolveErr := repo.ResolveReferenceURL(base.String(), entry.URLs[0])
	location, err := url.Parse(resolved)
	if err != nil || resolveErr != nil {
		return nil, errors.New("the repository's index gives no valid URL for it")
	}
	if location.Host != base.Host {
		// Another host gets its own login, if the operator has one for it.
		client = r.clientFor(location, r.passLogin)
	}
	reply, err := fetch.Get(ctx, client, location, maxArchive)
	if err == nil && entry.Digest != "" && fmt.Sprintf("%x", sha256.Sum256(reply.Body)) != strings.TrimPrefix(entry.Digest, "sha256:") {
		err = errors.New("the download does not have the digest that the repository's index gives")
	}
	return reply.Body, err
}

// clientFor sends the template's login if it has one and trusted is set, and else the operator's.
func (r Repositories) clientFor(location *url.URL, trusted bool) *http.Client {
	if r.login == nil || !trusted {
		return r.Client(location, r.Env.BasicAuth(location))
	}
	password, _ := r.login.Password()
	return r.Client(location, "Basic "+base64.StdEncoding.EncodeToString([]byte(r.login.Username()+":"+password)))
}

// findInIndex returns the entry that Helm chooses for a chart's version or range.
func (r Repositories) findInIndex(ctx context.Context, base *url.URL, chart spec.Chart) (*repo.ChartVersion, error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	reply, err := fetch.Get(ram.With(ctx, step), r.clientFor(base, true), base.JoinPath("index.yaml"), fetch.MaxBytes)
	if err != nil {
		return nil, err
	}
	fields, err := document.Reader{RAM: step}.Mapping(narrowIndex(reply.Body, chart.Name))
	if err != nil {
		return nil, fmt.Errorf("read the repository's index: %w", err)
	}
	var entries repo.ChartVersions
	items, _, _ := unstructured.NestedSlice(fields, "entries", chart.Name)
	for _, item := range items {
		// Only these fields are read, since old indexes have others of the wrong type.
		var entry struct {
			Version, Digest string
			URLs            []string
		}
		if json.Unmarshal(document.Must(json.Marshal(item)), &entry) == nil && len(entry.URLs) > 0 {
			entries = append(entries, &repo.ChartVersion{Metadata: &chartv2.Metadata{Version: entry.Version}, URLs: entry.URLs, Digest: entry.Digest})
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("the repository's index has no chart of that name")
	}
	sort.Sort(sort.Reverse(entries))
	var versions []string
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	// IndexFile.Get chooses alike, but writes to the process's log.
	chosen, err := registry.GetTagMatchingVersionOrConstraint(versions, chart.Version)
	if err != nil {
		return nil, fmt.Errorf("the repository's index has no version that matches %q", cmp.Or(chart.Version, "*"))
	}
	return entries[slices.Index(versions, chosen)], nil
}

// nextChart matches the line that ends a chart's entries in an index that Helm wrote.
var nextChart = regexp.MustCompile(`\n(  )?[^\s#-]`)

// narrowIndex leaves one chart of an index that Helm wrote, and returns any other as it is.
// The largest repositories list so many that parsing them all would take a gigabyte.
func narrowIndex(index []byte, name string) []byte {
	_, entries, _ := bytes.Cut(index, []byte("\nentries:"))
	header := []byte("\n  " + name + ":")
	_, own, found := bytes.Cut(entries, header)
	if !found {
		return index
	}
	if end := nextChart.FindIndex(own); end != nil {
		own = own[:end[0]]
	}
	return slices.Concat([]byte("entries:"), header, own)
}
