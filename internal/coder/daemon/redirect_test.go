package daemon

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

func TestNoCredentialFollowsARedirectToAnotherHost(t *testing.T) {
	t.Parallel()
	var reached atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer server.Close()

	for _, login := range []Login{{Key: "key"}, {PSK: "psk"}, {Login: client.Login{Token: "token"}}, {Login: client.Login{Token: "token"}, Organization: "team"}} {
		login.URL = server.URL
		coder, err := NewCoder(login)
		require.NoError(t, err)
		_, err = coder.Dial(t.Context(), "worker")
		require.ErrorContains(t, err, "it redirects to "+other.URL)
	}
	require.Zero(t, reached.Load())
}

func TestARedirectWithinCoderIsFollowed(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/api/v2/buildinfo", http.RedirectHandler("/moved", http.StatusFound))
	mux.Handle("/moved", answer{200, `{"version":"v2.34.1"}`})
	server := httptest.NewServer(mux)
	defer server.Close()
	api, err := client.Login{URL: server.URL, Token: "token"}.Session("")
	require.NoError(t, err)
	info, err := Identify(t.Context(), api)
	require.NoError(t, err)
	require.Equal(t, "v2.34.1", info.Version)
}
