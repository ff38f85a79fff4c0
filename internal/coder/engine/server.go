package engine

import (
	"context"
	"time"

	"github.com/coder/coder/v2/codersdk"
)

// serverPatience bounds a question whose answer only improves a message.
const serverPatience = 3 * time.Second

// ServeFor names the Coder server that the jobs come from, and returns e. It is
// called before the first job. The engine asks the server only for its version.
func (e *Engine) ServeFor(server *codersdk.Client) *Engine {
	e.server = server
	return e
}

// serverAPI returns the version of the provisioner API that Coder speaks, or ""
// if that is unknown. It is not kept, since Coder can be upgraded while a daemon runs.
func (e *Engine) serverAPI(ctx context.Context) string {
	if e.server == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	info, _ := e.server.BuildInfo(ctx)
	return info.ProvisionerAPIVersion
}
