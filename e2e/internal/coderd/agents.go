package coderd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coder/coder/v2/codersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/coder-vcluster/provisionerd/e2e/internal/agentproto"
)

// connection is an agent's. It runs one command at a time.
type connection struct {
	conn    *websocket.Conn
	busy    sync.Mutex
	results chan agentproto.Result
}

func (b *build) disconnect() {
	for _, c := range b.connections {
		go func() { _ = c.conn.CloseNow() }()
	}
}

// agentWith finds the agent whose token this is: one of a workspace's latest
// build, or of the build before a stop that is under way.
func (s *Server) agentWith(token string) (*build, *sdkproto.Agent) {
	for _, w := range s.workspaces {
		b := w.latest
		if b.transition == codersdk.WorkspaceTransitionStop && !b.job.report.Done() && b.previous != nil {
			b = b.previous
		}
		for _, resource := range b.job.report.Completed.GetWorkspaceBuild().GetResources() {
			for _, agent := range resource.Agents {
				if token != "" && agent.GetToken() == token && !w.deleted {
					return b, agent
				}
			}
		}
	}
	return nil, nil
}

func manifest(agent *sdkproto.Agent) (m agentproto.Manifest) {
	for _, env := range agent.ExtraEnvs {
		m.Env = append(m.Env, env.Name+"="+env.Value)
	}
	for name, value := range agent.Env {
		m.Env = append(m.Env, name+"="+value)
	}
	for _, script := range agent.Scripts {
		if script.RunOnStart && script.StartBlocksLogin {
			m.BeforeLogin = append(m.BeforeLogin, script.Script)
		} else if script.RunOnStart {
			m.OnStart = append(m.OnStart, script.Script)
		}
		if script.RunOnStop {
			m.OnStop = append(m.OnStop, script.Script)
		}
	}
	return m
}

func (s *Server) serveAgent(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	b, agent := s.agentWith(r.Header.Get(agentproto.TokenHeader))
	s.mu.Unlock()
	if agent == nil {
		refuse(w, http.StatusUnauthorized, "Workspace agent not authorized.")
		return
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(agentproto.ReadLimit)
	if wsjson.Write(r.Context(), conn, manifest(agent)) != nil {
		return
	}
	c := &connection{conn: conn, results: make(chan agentproto.Result, 1)}
	defer close(c.results)
	s.change(func() { b.connections = append(b.connections, c) })
	defer s.change(func() { b.connections = slices.DeleteFunc(b.connections, func(o *connection) bool { return o == c }) })
	for {
		var result agentproto.Result
		if wsjson.Read(r.Context(), conn, &result) != nil {
			return
		}
		c.results <- result
	}
}

func (s *Server) Run(ctx context.Context, workspace, script string) (string, error) {
	var c *connection
	err := s.await(ctx, func() bool {
		if w, err := s.named(workspace); err == nil && len(w.latest.connections) > 0 {
			c = w.latest.connections[0]
		}
		return c != nil
	})
	if err != nil {
		return "", fmt.Errorf("no agent of the latest build has connected: %w", err)
	}
	c.busy.Lock()
	defer c.busy.Unlock()
	// A late answer must not be taken for the next command's.
	defer context.AfterFunc(ctx, func() { _ = c.conn.CloseNow() })()
	if err := wsjson.Write(ctx, c.conn, agentproto.Command{Script: script}); err != nil {
		return "", err
	}
	switch result, ok := <-c.results; {
	case !ok:
		return "", errors.New("the agent went away")
	case result.Error != "":
		return result.Output, errors.New(result.Error)
	default:
		return strings.TrimSpace(result.Output), nil
	}
}
