package helm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/fetch"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/spec"
)

// indexEntry is one version of a chart in a repository's index.yaml.
type indexEntry struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

func (r Repositories) downloadHTTP(ctx context.Context, repo *url.URL, chart spec.Chart) ([]byte, error) {
	client := r.Client(repo, r.Env.BasicAuth(repo))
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
		client = r.Client(location, r.Env.BasicAuth(location))
	}
	reply, err := fetch.Get(ctx, client, location, maxArchive)
	if err == nil && entry.Digest != "" && fmt.Sprintf("%x", sha256.Sum256(reply.Body)) != strings.TrimPrefix(entry.Digest, "sha256:") {
		err = errors.New("the download does not have the digest that the repository's index gives")
	}
	return reply.Body, err
}

func findInIndex(ctx context.Context, client *http.Client, location *url.URL, chart spec.Chart) (indexEntry, error) {
	step := ram.From(ctx).Step()
	defer step.Release()
	reply, err := fetch.Get(ram.With(ctx, step), client, location, document.MaxBytes)
	if err != nil {
		return indexEntry{}, err
	}
	index, err := document.Reader{RAM: step}.Mapping(reply.Body)
	if err != nil {
		return indexEntry{}, fmt.Errorf("read the repository's index: %w", err)
	}
	versions, _, _ := unstructured.NestedSlice(index, "entries", chart.Name)
	if len(versions) == 0 {
		return indexEntry{}, errors.New("the repository's index has no chart of that name")
	}
	for _, item := range versions {
		var entry indexEntry
		fields, _ := item.(map[string]any)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &entry) == nil && strings.TrimPrefix(entry.Version, "v") == chart.Version && len(entry.URLs) > 0 {
			return entry, nil
		}
	}
	return indexEntry{}, errors.New("the repository's index does not have that version")
}
