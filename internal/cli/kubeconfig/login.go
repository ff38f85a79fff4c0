// Package kubeconfig brings a workspace's kubeconfig to its owner's machine:
// it reads it from Coder, merges it into theirs, and tunnels to the cluster.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"github.com/coder/coder/v2/cli/config"
	"github.com/coder/coder/v2/cli/sessionstore"
	"github.com/coder/coder/v2/codersdk"
	"k8s.io/client-go/transport"
)

// Login is a session with a Coder server.
type Login struct {
	URL   *url.URL
	Token string
}

// LoginOptions are the settings that Coder's own command line has for a login.
// What they leave out is taken from what `coder login` stored.
type LoginOptions struct {
	URL, Token string
	ConfigDir  string
	UseKeyring bool
	// Headers, each NAME=VALUE, are for a proxy in front of Coder.
	Headers []string
	// CAFile, CertFile and KeyFile hold PEM.
	CAFile, CertFile, KeyFile string
}

// FindLogin returns the person's login. If server is given, it must be a login
// to that server, so that a session never goes to another than its own.
func FindLogin(opts LoginOptions, server string) (Login, error) {
	root := config.Root(cmp.Or(opts.ConfigDir, config.DefaultDir()))
	stored, err := root.URL().Read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Login{}, fmt.Errorf("read your Coder login: %w", err)
	}
	current := cmp.Or(opts.URL, stored)
	server = cmp.Or(server, current)
	if server == "" {
		return Login{}, errors.New("you are not logged in to Coder; run `coder login URL`, or set CODER_URL and CODER_SESSION_TOKEN")
	}
	var login Login
	if login.URL, err = url.Parse(server); err != nil || login.URL.Host == "" {
		return Login{}, fmt.Errorf("%q is not the URL of a Coder server, such as https://coder.example.com", server)
	}

	if sameServer(server, current) {
		login.Token = opts.Token
	}
	// As in Coder, only the default folder goes with the system's keyring.
	hasKeyring := runtime.GOOS == "darwin" || runtime.GOOS == "windows"
	if login.Token == "" && opts.UseKeyring && hasKeyring && string(root) == config.DefaultDir() {
		login.Token, err = sessionstore.NewKeyringWithService(sessionstore.DefaultServiceName).Read(login.URL)
	}
	if login.Token == "" && sameServer(server, stored) && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		login.Token, err = root.Session().Read()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Login{}, fmt.Errorf("read your Coder login: %w", err)
	}
	if login.Token == "" {
		return Login{}, fmt.Errorf("you are not logged in to %s; run `coder login %[1]s`", login.URL.Redacted())
	}
	return login, nil
}

// Client returns a client of the login's server.
func (l Login) Client(opts LoginOptions) (*codersdk.Client, error) {
	secure, err := transport.New(&transport.Config{
		UserAgent: "provisionerd",
		TLS:       transport.TLSConfig{CAFile: opts.CAFile, CertFile: opts.CertFile, KeyFile: opts.KeyFile},
	})
	if err != nil {
		return nil, fmt.Errorf("read the files that CODER_CLIENT_TLS_* name: %w", err)
	}
	headers := &codersdk.HeaderTransport{Transport: secure, Header: http.Header{}}
	for _, header := range opts.Headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok {
			return nil, errors.New("each header in CODER_HEADER must be NAME=VALUE")
		}
		headers.Header.Add(name, value)
	}
	return codersdk.New(l.URL, codersdk.WithSessionToken(l.Token), codersdk.WithHTTPClient(&http.Client{
		Transport: headers,
		Timeout:   30 * time.Second,
		// A redirect would take the session along to wherever it leads.
		CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			return fmt.Errorf("the server redirects to %s://%s; log in with Coder's own URL", next.URL.Scheme, next.URL.Host)
		},
	})), nil
}

func sameServer(a, b string) bool {
	return strings.EqualFold(strings.TrimRight(a, "/"), strings.TrimRight(b, "/"))
}
