// Package agentproto is what the stand-ins for coderd and its agent say to each
// other: JSON over a WebSocket, a Manifest and then a Result for each Command.
package agentproto

// Route and TokenHeader are those of the real agent's connection.
const (
	Route       = "/api/v2/workspaceagents/me/rpc"
	TokenHeader = "Coder-Session-Token"
	// ReadLimit is the size of the largest message.
	ReadLimit = 4 << 20
)

// Manifest is what the template says of an agent.
type Manifest struct {
	Env             []string
	OnStart, OnStop []string
	// BeforeLogin holds the start scripts that `coder ssh` waits for.
	BeforeLogin []string
}

// Command asks for a script to be run.
type Command struct{ Script string }

// Result is the outcome of a Command.
type Result struct{ Output, Error string }
