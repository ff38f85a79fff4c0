package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

type answer struct {
	status int
	body   string
}

func (a answer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if strings.HasPrefix(a.body, "{") {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(a.status)
	fmt.Fprint(w, a.body)
}

func TestDialExplains(t *testing.T) {
	t.Parallel()
	var (
		current    = answer{200, `{"version":"v2.34.1","provisioner_api_version":"` + proto.CurrentVersion.String() + `"}`}
		licensed   = answer{200, `{"features":{"external_provisioner_daemons":{"enabled":true}}}`}
		noRoute    = answer{404, `{"message":"Route not found."}`}
		page       = answer{200, "<html>Welcome</html>"}
		badGateway = answer{502, "<html>Bad gateway</html>"}
	)
	for name, c := range map[string]struct {
		serve, buildInfo, entitlements answer
		refused                        bool
		want                           string
	}{
		"bad credential":    {answer{401, `{"message":"provisioner daemon psk invalid"}`}, current, licensed, true, "refused the credential, a pre-shared key"},
		"no licence":        {answer{403, `{"message":"no"}`}, current, answer{200, `{"features":{}}`}, true, "Premium"},
		"AGPL":              {noRoute, current, noRoute, true, "AGPL build"},
		"AGPL, asks login":  {answer{401, `{"message":"signed out"}`}, current, noRoute, true, "AGPL build"},
		"too old":           {answer{400, `{"message":"Incompatible"}`}, answer{200, `{"version":"v2.20.0","provisioner_api_version":"1.3"}`}, licensed, true, "Upgrade Coder to v2.33.0"},
		"no organization":   {answer{404, `{"message":"Resource not found"}`}, current, licensed, true, "Check --org"},
		"a web site":        {page, page, page, true, "is not a Coder server"},
		"another JSON API":  {noRoute, answer{200, `{"version":3}`}, noRoute, true, "is not a Coder server"},
		"a workspace proxy": {noRoute, answer{200, `{"version":"v2.34.1","workspace_proxy":true,"dashboard_url":"https://main"}`}, noRoute, true, "set CODER_URL to https://main"},
		"no WebSockets":     {answer{426, "upgrade"}, current, licensed, true, "pass WebSockets"},
		"restarting":        {badGateway, badGateway, badGateway, false, "cannot reach Coder at http://127.0.0.1:"},
		"rate limited":      {answer{429, `{"message":"slow down"}`}, current, licensed, false, "slow down"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mux := http.NewServeMux()
			mux.Handle("/", c.serve)
			mux.Handle("/api/v2/buildinfo", c.buildInfo)
			mux.Handle("/api/v2/entitlements", c.entitlements)
			server := httptest.NewServer(mux)
			defer server.Close()
			coder, err := NewCoder(Login{Login: client.Login{URL: server.URL}, PSK: "hunter2\n"})
			require.NoError(t, err)

			_, err = coder.Dial(t.Context(), "worker")
			require.ErrorContains(t, err, c.want)
			require.NotContains(t, err.Error(), "hunter2")
			require.NotContains(t, err.Error(), "<html>")
			require.Equal(t, c.refused, errors.As(err, new(*RefusedError)))
		})
	}
}

func TestNewCoder(t *testing.T) {
	t.Parallel()
	const address = "https://coder.example.com"
	for name, c := range map[string]struct {
		login Login
		tags  map[string]string
		err   string
	}{
		"default tag":      {login: Login{Login: client.Login{URL: address}, PSK: "p"}, tags: map[string]string{"provisioner": "vcluster"}},
		"own tags":         {login: Login{Login: client.Login{URL: address, Token: "t"}, Tags: []string{"a=b=c"}}, tags: map[string]string{"a": "b=c"}},
		"a key sends none": {login: Login{Login: client.Login{URL: address}, Key: "k"}, tags: map[string]string{}},
		"key and tags":     {login: Login{Login: client.Login{URL: address}, Key: "k", Tags: []string{"a=b"}}, err: "remove --tag"},
		"key and PSK":      {login: Login{Login: client.Login{URL: address}, Key: "k", PSK: "p"}, err: "only one"},
		"empty tag":        {login: Login{Login: client.Login{URL: address}, PSK: "p", Tags: []string{"a="}}, err: "key=value"},
		"no credential":    {login: Login{Login: client.Login{URL: address}}, err: "no credential"},
		"no URL":           {login: Login{PSK: "p"}, err: "set CODER_URL"},
		"no scheme":        {login: Login{Login: client.Login{URL: "coder.example.com"}, PSK: "p"}, err: "not a URL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.login.ConfigDir = t.TempDir()
			coder, err := NewCoder(c.login)
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.tags, coder.Tags)
		})
	}
}

func TestWorkerNames(t *testing.T) {
	t.Parallel()
	names, err := WorkerNames(NameFromHost("my_host.example.com"), 1)
	require.NoError(t, err)
	require.Equal(t, []string{"my-host"}, names)

	names, err = WorkerNames(strings.Repeat("a", 58)+"-x7k2p", 10)
	require.NoError(t, err)
	require.Equal(t, strings.Repeat("a", 56)+"-x7k2p-1", names[0])
	require.Equal(t, strings.Repeat("a", 55)+"-x7k2p-10", names[9])

	_, err = WorkerNames("a b", 1)
	require.ErrorContains(t, err, "--name")
	_, err = WorkerNames("a", 0)
	require.ErrorContains(t, err, "--concurrency")
}
