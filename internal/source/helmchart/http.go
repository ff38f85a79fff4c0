package helmchart

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

func (r Repositories) downloadHTTP(ctx context.Context, repo *url.URL, chart spec.Chart) ([]byte, error) {
	client := r.clientFor(repo, true)
	// ChartMuseum, which serves vcluster's own repository, has every chart at this path. That saves its index, which lists thousands.
	usual, err := fetch.Get(ctx, client, repo.JoinPath("charts", chart.Name+"-"+chart.Version+".tgz"), maxArchive)
	if err == nil && checkArchive(usual.Body, chart) == nil {
		return usual.Body, nil
	}
	if err != nil && fetch.StatusOf(err) == 0 {
		return nil, err
	}
	index := repo.JoinPath("index.yaml")
	entry, err := findInIndex(ctx, client, index, chart)
	if err != nil {
		return nil, err
	}
	location, err := index.Parse(entry.URLs[0])
	if err != nil {
		return nil, errors.New("the repository's index gives no valid URL for it")
	}
	if location.Host != repo.Host {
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

func findInIndex(ctx context.Context, client *http.Client, location *url.URL, chart spec.Chart) (indexEntry, error) {
	entries, err := readIndex(ctx, client, location, chart.Name)
	if err != nil {
		return indexEntry{}, err
	}
	for _, entry := range entries {
		if strings.TrimPrefix(entry.Version, "v") == strings.TrimPrefix(chart.Version, "v") {
			return entry, nil
		}
	}
	return indexEntry{}, errors.New("the repository's index does not have that version")
}

// readIndex returns the versions of one chart.
func readIndex(ctx context.Context, client *http.Client, location *url.URL, name string) (entries []indexEntry, _ error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	reply, err := fetch.Get(ram.With(ctx, step), client, location, fetch.MaxBytes)
	if err != nil {
		return nil, err
	}
	index, err := document.Reader{RAM: step}.Mapping(narrowIndex(reply.Body, name))
	if err != nil {
		return nil, fmt.Errorf("read the repository's index: %w", err)
	}
	versions, _, _ := unstructured.NestedSlice(index, "entries", name)
	if len(versions) == 0 {
		return nil, errors.New("the repository's index has no chart of that name")
	}
	for _, item := range versions {
		var entry indexEntry
		fields, _ := item.(map[string]any)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &entry) == nil && len(entry.URLs) > 0 {
			entries = append(entries, entry)
		}
	}
	return entries, nil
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
