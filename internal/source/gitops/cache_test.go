package gitops

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

func TestACacheAsksARepositoryOnceForEachRefAndToken(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	ctx := WithCache(t.Context(), &Cache{})
	for _, c := range []struct {
		ref, path, token string
		asks             bool
	}{
		{"main", "a", "", true}, {"main", "a", "", false}, {"main", "b", "", false}, {"dev", "a", "", true}, {"main", "a", "token", true},
	} {
		_, _, err := Fetch(ctx, spec.Git{Source: spec.Source{URL: server.URL, Ref: c.ref}, Path: c.path, Token: c.token})
		require.ErrorIs(t, err, ErrUnavailable)
		require.Equal(t, c.asks, requests.Swap(0) > 0, "%+v", c)
	}
}

func TestEachCallerGetsItsOwnObjects(t *testing.T) {
	t.Parallel()
	cache, source := &Cache{}, spec.Git{}
	_, err := cache.checkouts.Get(t.Context(), source, func(context.Context) (checkout, error) {
		return checkout{"abc", treeOf(files{"a.yaml": configMap("a")})}, nil
	})
	require.NoError(t, err)
	source.Path = "."
	for range 2 {
		commit, objects, err := Fetch(WithCache(t.Context(), cache), source)
		require.NoError(t, err)
		require.Equal(t, []string{"abc", "a"}, []string{commit, objects[0].GetName()})
		objects[0].SetName("changed")
	}
}
