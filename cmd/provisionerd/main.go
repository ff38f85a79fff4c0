// Command provisionerd is a provisioner for Coder that gives each workspace a
// Kubernetes cluster of its own.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/coder-vcluster/provisionerd/internal/cli"
	"github.com/coder-vcluster/provisionerd/internal/coder/dropin"
	"github.com/coder-vcluster/provisionerd/internal/coder/dropin/quick"
)

func main() { os.Exit(run()) }

func run() int {
	// Helm's library writes its warnings there, and some of them quote a release's values.
	log.SetOutput(io.Discard)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for an orderly end; a second one has its usual effect.
	context.AfterFunc(ctx, stop)

	if quick.Named(os.Args[0]) {
		return dropin.Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	return cli.Run(cli.Root().Invoke().WithOS().WithContext(ctx))
}
