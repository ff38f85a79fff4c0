// Command provisionerd is a provisioner for Coder that gives each workspace a
// Kubernetes cluster of its own.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coder-vcluster/provisionerd/internal/cli"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for an orderly end; a second one has its usual effect.
	context.AfterFunc(ctx, stop)

	return cli.Run(cli.Root().Invoke().WithOS().WithContext(ctx))
}
