// Command demo takes the default template from push to delete, with the real
// binary in the sandbox.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/coder-vcluster/provisionerd/e2e/internal/harness"
	"github.com/coder-vcluster/provisionerd/e2e/internal/sandbox"
)

func main() {
	keep := flag.Bool("keep", false, "pause with the workspace running")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	run := &runner{ctx: ctx}
	fmt.Print(introduction)
	err := harness.Run(ctx, harness.Options{Sandbox: true, Stack: sandbox.ClusterAPI, Progress: os.Stdout}, func(env *harness.Env) {
		run.do(func() { tour(run, env, *keep) })
	})
	stop()
	if err := errors.Join(err, run.err); err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}

// runner is to the harness what a test is.
type runner struct {
	ctx      context.Context
	cleanups []func()
	err      error
}

type stopped struct{}

func (r *runner) do(work func()) {
	defer func() {
		if value := recover(); value != nil && value != (stopped{}) {
			panic(value)
		}
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	}()
	work()
}

func (*runner) Helper()                         {}
func (r *runner) Context() context.Context      { return r.ctx }
func (r *runner) Cleanup(f func())              { r.cleanups = append(r.cleanups, f) }
func (r *runner) Failed() bool                  { return r.err != nil }
func (*runner) Logf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func (r *runner) Errorf(format string, args ...any) {
	r.err = errors.Join(r.err, fmt.Errorf(format, args...))
}

func (r *runner) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	panic(stopped{})
}
