// Command agent stands in for Coder's agent, which the real bootstrap script downloads
// and starts. It proves its token, runs the template's scripts, and runs commands.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/coder-vcluster/provisionerd/e2e/internal/agentproto"
)

func main() {
	if !slices.Equal(os.Args[1:], []string{"agent"}) {
		fmt.Println("Coder agent stand-in")
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var a agent
	for pause := 100 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 10*time.Second) {
		log.Print(a.serve(ctx))
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	for _, script := range a.manifest.OnStop {
		log.Printf("shutdown script: %+v", run(context.Background(), a.manifest, script))
	}
}

type agent struct {
	manifest agentproto.Manifest
	started  sync.Once
}

func (a *agent) serve(ctx context.Context) error {
	//nolint:bodyclose // Dial closes it.
	conn, _, err := websocket.Dial(ctx, strings.TrimSuffix(os.Getenv("CODER_AGENT_URL"), "/")+agentproto.Route, &websocket.DialOptions{
		HTTPHeader: http.Header{agentproto.TokenHeader: {os.Getenv("CODER_AGENT_TOKEN")}},
	})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(agentproto.ReadLimit)
	var manifest agentproto.Manifest
	if err := wsjson.Read(ctx, conn, &manifest); err != nil {
		return err
	}
	a.manifest = manifest
	a.started.Do(func() {
		for _, script := range manifest.OnStart {
			go func() { log.Printf("startup script: %+v", run(ctx, manifest, script)) }()
		}
		for _, script := range manifest.BeforeLogin {
			log.Printf("startup script: %+v", run(ctx, manifest, script))
		}
	})
	for {
		var command agentproto.Command
		if err := wsjson.Read(ctx, conn, &command); err != nil {
			return err
		}
		if err := wsjson.Write(ctx, conn, run(ctx, manifest, command.Script)); err != nil {
			return err
		}
	}
}

func run(ctx context.Context, manifest agentproto.Manifest, script string) agentproto.Result {
	var stderr bytes.Buffer
	// The sandbox has no DNS, mounts nothing, and keeps a container's files below a folder.
	if root := os.Getenv("CONTAINER_ROOT"); root != "" {
		script = strings.NewReplacer(
			"=/var/run/secrets/", "="+root+"/var/run/secrets/", "//kubernetes.default.svc", "//"+os.Getenv("KUBERNETES_SERVICE_HOST"),
		).Replace(script)
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = os.Getenv("HOME"), os.Environ(), &stderr
	cmd.Env = append(cmd.Env, "CODER_SCRIPT_BIN_DIR="+os.TempDir(), "PATH="+os.TempDir()+":"+os.Getenv("PATH"))
	for _, variable := range manifest.Env {
		cmd.Env = append(cmd.Env, os.ExpandEnv(variable)) // as Coder's agent does
	}
	out, err := cmd.Output()
	if err != nil {
		return agentproto.Result{Output: string(out), Error: fmt.Sprintf("%v: %s", err, &stderr)}
	}
	return agentproto.Result{Output: string(out)}
}
