// Package provisioner is Coder's provisioner protocol in front of the engine:
// Init, Parse, Plan, Apply and Graph, with one job to a session.
package provisioner

import (
	"context"
	"sync"

	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"

	"github.com/coder-vcluster/provisionerd/internal/coder/engine"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// Options configure a provisioner. The zero value has the default settings, and
// finds Kubernetes as kubectl does.
type Options struct {
	// Engine is how this module's own commands pass the operator's settings.
	Engine *engine.Engine
}

// New returns a server for [provisionersdk.Serve]. It serves any number of
// sessions at once, and needs no cluster until a build does.
func New(options Options) provisionersdk.Server {
	if options.Engine == nil {
		options.Engine = engine.New(engine.DefaultSettings(), nil)
	}
	return &server{engine: options.Engine, jobs: map[*provisionersdk.Session]*engine.Job{}}
}

type server struct {
	engine *engine.Engine

	mu   sync.Mutex
	jobs map[*provisionersdk.Session]*engine.Job
}

// job returns the session's job, which lasts as long as the session.
func (s *server) job(session *provisionersdk.Session) *engine.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[session] == nil {
		s.jobs[session] = s.engine.NewJob(session.ProvisionLog)
		context.AfterFunc(session.Context(), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.jobs[session].Close()
			delete(s.jobs, session)
		})
	}
	return s.jobs[session]
}

// until returns a context that ends when a request is canceled or answered.
func until(session *provisionersdk.Session, done <-chan struct{}) context.Context {
	ctx, cancel := context.WithCancel(session.Context())
	go func() {
		defer cancel()
		select {
		case <-done:
		case <-ctx.Done():
		}
	}()
	return ctx
}

func (s *server) Init(session *provisionersdk.Session, req *provisionersdk.InitRequest, done <-chan struct{}) *proto.InitComplete {
	files, err := archive.Read(req.GetTemplateSourceArchive())
	if err != nil {
		return &proto.InitComplete{Error: "Read the template's archive: " + err.Error()}
	}
	// Only a build says that it needs no module files back.
	return s.job(session).Init(until(session, done), files, req.ModuleArchive, req.GetOmitModuleFiles())
}

func (s *server) Parse(session *provisionersdk.Session, _ *proto.ParseRequest, _ <-chan struct{}) *proto.ParseComplete {
	return s.job(session).Parse()
}

func (s *server) Plan(session *provisionersdk.Session, req *proto.PlanRequest, done <-chan struct{}) *proto.PlanComplete {
	return s.job(session).Plan(until(session, done), req)
}

func (s *server) Apply(session *provisionersdk.Session, _ *proto.ApplyRequest, done <-chan struct{}) *proto.ApplyComplete {
	return s.job(session).Apply(until(session, done))
}

func (s *server) Graph(session *provisionersdk.Session, _ *proto.GraphRequest, _ <-chan struct{}) *proto.GraphComplete {
	return s.job(session).Graph()
}

// State lets the daemon keep a build's state when Apply panics.
func (s *server) State(session *provisionersdk.Session) []byte { return s.job(session).State() }
