package daemon

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"cdr.dev/slog/v3"
	"github.com/coder/coder/v2/provisionersdk"
	"github.com/coder/coder/v2/provisionersdk/proto"
)

// guarded turns a provisioner's panic into the failure of one job. The SDK
// runs each step in a goroutine of its own, where a panic would end the process.
type guarded struct {
	inner provisionersdk.Server
	log   slog.Logger
}

// stateKeeper is a provisioner that knows a build's state at any moment.
type stateKeeper interface {
	State(*provisionersdk.Session) []byte
}

func (g guarded) Init(s *provisionersdk.Session, r *provisionersdk.InitRequest, done <-chan struct{}) (c *proto.InitComplete) {
	defer g.rescue(s, func(message string) { c = &proto.InitComplete{Error: message} })
	return g.inner.Init(s, r, done)
}

func (g guarded) Parse(s *provisionersdk.Session, r *proto.ParseRequest, done <-chan struct{}) (c *proto.ParseComplete) {
	defer g.rescue(s, func(message string) { c = &proto.ParseComplete{Error: message} })
	return g.inner.Parse(s, r, done)
}

func (g guarded) Plan(s *provisionersdk.Session, r *proto.PlanRequest, done <-chan struct{}) (c *proto.PlanComplete) {
	defer g.rescue(s, func(message string) { c = &proto.PlanComplete{Error: message} })
	return g.inner.Plan(s, r, done)
}

func (g guarded) Apply(s *provisionersdk.Session, r *proto.ApplyRequest, done <-chan struct{}) (c *proto.ApplyComplete) {
	defer g.rescue(s, func(message string) {
		c = &proto.ApplyComplete{Error: message}
		// Without state, Coder's next delete would look like --orphan.
		if keeper, ok := g.inner.(stateKeeper); ok {
			c.State = keeper.State(s)
		}
	})
	return g.inner.Apply(s, r, done)
}

func (g guarded) Graph(s *provisionersdk.Session, r *proto.GraphRequest, done <-chan struct{}) (c *proto.GraphComplete) {
	defer g.rescue(s, func(message string) { c = &proto.GraphComplete{Error: message} })
	return g.inner.Graph(s, r, done)
}

func (g guarded) rescue(s *provisionersdk.Session, fail func(message string)) {
	value := recover()
	if value == nil {
		return
	}
	// Only the runtime's own messages are sure to quote no secret.
	cause := fmt.Sprintf("a value of type %T", value)
	if err, ok := value.(runtime.Error); ok {
		cause = err.Error()
	}
	g.log.Error(s.Context(), "the provisioner panicked", slog.F("cause", cause), slog.F("stack", string(debug.Stack())))
	fail("internal error: the provisioner panicked (" + cause + "). This is a bug; the daemon's log has the stack.")
}
