package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

func TestASessionGoesOnlyToItsOwnServer(t *testing.T) {
	const a, b = "https://a.example.com", "https://b.example.com"
	dir, empty := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "url"), []byte(a+"/\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "session"), []byte("stored"), 0o600))

	for name, tc := range map[string]struct {
		opts         client.Login
		server, want string
	}{
		"stored":               {client.Login{ConfigDir: dir}, "", a + "/ stored"},
		"given":                {client.Login{ConfigDir: dir, URL: b, Token: "given"}, "", b + " given"},
		"from a file":          {client.Login{ConfigDir: empty, URL: b + "\r\n", Token: "given\n"}, "", b + " given"},
		"pinned to the stored": {client.Login{ConfigDir: dir, URL: b, Token: "given"}, a, a + " stored"},
		"pinned to another":    {client.Login{ConfigDir: dir, Token: "given"}, b, "run `coder login " + b + "`"},
		"another URL":          {client.Login{ConfigDir: dir, URL: b}, "", "run `coder login " + b + "`"},
		"never logged in":      {client.Login{ConfigDir: empty}, "", "you are not logged in to Coder"},
		"no scheme":            {client.Login{ConfigDir: empty, URL: "coder"}, "", "not a URL such as"},
	} {
		api, err := tc.opts.Session(tc.server)
		if err != nil {
			require.ErrorContains(t, err, tc.want, name)
			continue
		}
		require.Equal(t, tc.want, api.URL.String()+" "+api.SessionToken(), name)
	}
}
