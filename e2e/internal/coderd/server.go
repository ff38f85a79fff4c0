// Package coderd stands in for Coder's server: its side of the provisioner protocol,
// with its authentication, routing and limits, and what an agent needs to connect.
package coderd

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/e2e/internal/agentproto"
)

// Username is that of the administrator, who owns every workspace.
const Username = "admin"

const email = Username + "@example.test"

// Edition decides whether external daemons are admitted.
type Edition int

// The editions.
const (
	Premium Edition = iota
	// Unlicensed is the usual build without a licence.
	Unlicensed
	// AGPL is the build that lacks the routes.
	AGPL
)

// Options describe a server.
type Options struct {
	Edition Edition
	// APIVersion is that of the provisioner protocol, by default the SDK's.
	APIVersion string
	// KeyTags are the tags that the provisioner key fixes.
	KeyTags map[string]string
	// Agent is the path of the program that workspaces download.
	Agent string
	// IP is the address to listen on, if not loopback.
	IP string
}

// Server is a deployment with one organization, and one user who owns it.
type Server struct {
	URL string
	// SessionToken, PSK and Key are the credentials that it accepts.
	SessionToken, PSK, Key string
	// MemberToken is the session of a second user, who has no role and no workspace.
	MemberToken string
	// Mux takes more routes.
	Mux *http.ServeMux

	options            Options
	http               *httptest.Server
	organization, user uuid.UUID

	mu sync.Mutex
	// changed is closed and replaced whenever anything below has changed.
	changed chan struct{}
	// uptime ends when the server goes down, and with it every connection.
	uptime     context.Context
	goDown     context.CancelFunc
	daemons    map[*session]bool
	jobs       []*Job
	files      map[string][]byte
	templates  map[string]*version
	workspaces []*workspace
	builds     map[string]*build

	limiter limiter
}

// Start serves on a free port until Close.
func Start(options Options) *Server {
	options.APIVersion = cmp.Or(options.APIVersion, proto.CurrentVersion.String())
	s := &Server{
		SessionToken: rand.Text()[:10] + "-" + rand.Text()[:22], PSK: rand.Text(), Key: (rand.Text() + rand.Text())[:keyLength],
		MemberToken: rand.Text()[:10] + "-" + rand.Text()[:22],
		Mux:         http.NewServeMux(), options: options, organization: uuid.New(), user: uuid.New(),
		changed: make(chan struct{}), daemons: map[*session]bool{}, files: map[string][]byte{}, templates: map[string]*version{}, builds: map[string]*build{},
	}
	s.Up()
	s.Mux.HandleFunc("GET /bin/{name}", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, options.Agent) })
	s.Mux.HandleFunc("GET "+agentproto.Route, s.serveAgent)
	s.routeAPI()
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		uptime := s.uptime
		s.mu.Unlock()
		if uptime.Err() != nil {
			http.Error(w, "Bad Gateway", http.StatusBadGateway)
			return
		}
		s.Mux.ServeHTTP(w, r.WithContext(uptime))
	}))
	if options.IP != "" {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(options.IP, "0"))
		if err := errors.Join(err, s.http.Listener.Close()); err != nil {
			panic(err) // as httptest does when it cannot listen
		}
		s.http.Listener = listener
	}
	s.http.Start()
	s.URL = s.http.URL
	return s
}

// Down drops every connection and refuses new ones until Up. Nothing is forgotten.
func (s *Server) Down() { s.change(func() { s.goDown() }) }

// Up ends a Down.
func (s *Server) Up() {
	s.change(func() { s.uptime, s.goDown = context.WithCancel(context.Background()) })
}

// Close stops the server.
func (s *Server) Close() {
	s.Down()
	s.http.Close()
}

// change runs f under the lock, and wakes whoever awaits.
func (s *Server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// try is change for what can fail.
func (s *Server) try(f func() error) (err error) {
	s.change(func() { err = f() })
	return err
}

// await calls done under the lock after every change, until it returns true.
func (s *Server) await(ctx context.Context, done func() bool) error {
	for ctx.Err() == nil {
		s.mu.Lock()
		ok, changed := done(), s.changed
		s.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return ctx.Err()
}

// Reply answers with JSON.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, message string) {
	Reply(w, status, codersdk.Response{Message: message})
}
