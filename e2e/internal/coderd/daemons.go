package coderd

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/coder/coder/v2/apiversion"
	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	"storj.io/drpc/drpcmux"
	"storj.io/drpc/drpcserver"
)

const keyLength = 43

// Daemons returns the tags of each connected daemon, by its name.
func (s *Server) Daemons() map[string]map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	daemons := map[string]map[string]string{}
	for d := range s.daemons {
		daemons[d.name] = maps.Clone(d.tags)
	}
	return daemons
}

func (s *Server) authenticateDaemon(w http.ResponseWriter, r *http.Request) bool {
	key, psk := r.Header.Get(codersdk.ProvisionerDaemonKey), r.Header.Get(codersdk.ProvisionerDaemonPSK)
	asDaemon := key == s.Key && psk == "" || psk == s.PSK && key == ""
	switch {
	case asDaemon && s.signedIn(r):
		refuse(w, http.StatusBadRequest, "API key and external provisioner authentication provided, but only one is allowed")
	case !asDaemon && !s.signedIn(r):
		refuse(w, http.StatusUnauthorized, "API key or external provisioner authentication required, but none provided")
	default:
		return true
	}
	return false
}

func (s *Server) serveDaemon(w http.ResponseWriter, r *http.Request) {
	if s.options.Edition == Unlicensed {
		refuse(w, http.StatusForbidden, "External provisioner daemons is a Premium feature. Contact sales!")
		return
	}
	if !s.authenticateDaemon(w, r) {
		return
	}
	query, tags := r.URL.Query(), map[string]string{}
	for _, tag := range query["tag"] {
		key, value, _ := strings.Cut(tag, "=")
		tags[key] = value
	}
	hasKey := r.Header.Get(codersdk.ProvisionerDaemonKey) != ""
	major, minor, _ := apiversion.Parse(s.options.APIVersion)
	switch versionErr := apiversion.New(major, minor).Validate(query.Get("version")); {
	case !s.isOrganization(r):
		refuse(w, http.StatusNotFound, notFound)
	case query.Get("provisioner") != string(codersdk.ProvisionerTypeTerraform):
		refuse(w, http.StatusBadRequest, "Unknown provisioner type")
	case hasKey && len(tags) > 0:
		refuse(w, http.StatusBadRequest, "tags are not allowed when using a provisioner key")
	case versionErr != nil:
		Reply(w, http.StatusBadRequest, codersdk.Response{
			Message: "Incompatible or unparsable version", Validations: []codersdk.ValidationError{{Field: "version", Detail: versionErr.Error()}},
		})
	case hasKey:
		tags = s.options.KeyTags
		fallthrough
	default:
		s.serveSession(w, r, &session{server: s, name: query.Get("name"), tags: provisionersdk.MutateTags(s.user, tags)})
	}
}

func (s *Server) serveSession(w http.ResponseWriter, r *http.Request, d *session) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionDisabled})
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	streams, err := yamux.Server(websocket.NetConn(ctx, conn, websocket.MessageBinary), config)
	mux := drpcmux.New()
	if err != nil || proto.DRPCRegisterProvisionerDaemon(mux, d) != nil {
		return
	}
	s.change(func() { s.daemons[d] = true })
	defer s.change(func() { delete(s.daemons, d) })
	_ = drpcserver.NewWithOptions(mux, drpcserver.Options{Manager: drpcsdk.DefaultDRPCOptions(nil)}).Serve(ctx, streams) // it ends with the connection
}
