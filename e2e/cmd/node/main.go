// Command node runs a cluster with one real node, and adds images to it. See docs/contributing.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/coder-vcluster/provisionerd/e2e/internal/process"
	"github.com/coder-vcluster/provisionerd/e2e/internal/realnode"
)

const usage = `usage: node up NAME
       node image NAME IMAGE [-from IMAGE] [-user UID:GID] [-dir DIR] [-env NAME=VALUE]... [-entrypoint WORD]... [FOLDER | TAR]...`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "up":
		err = up(ctx, realnode.Instance(args[1]))
	case len(args) == 2 && args[0] == "serve":
		err = realnode.Instance(args[1]).Serve(ctx)
	case len(args) >= 3 && args[0] == "image":
		err = addImage(args[1], args[2], args[3:])
	default:
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func up(ctx context.Context, instance realnode.Instance) error {
	checkout, err := process.FindCheckout(ctx)
	if err != nil {
		return err
	}
	return instance.Run(ctx, checkout, os.Stderr, func(running context.Context) error {
		fmt.Printf("Enter its network with: nsenter --net=%s env KUBECONFIG=%s bash\n", instance.Network(), instance.Kubeconfig())
		fmt.Printf("Ctrl-C, or `kill %d`, removes it.\n", os.Getpid())
		<-running.Done()
		select {
		case <-ctx.Done(): // Ctrl-C is the usual end.
			return nil
		default:
			return context.Cause(running)
		}
	})
}

func addImage(instanceName, name string, args []string) error {
	var image realnode.Image
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	flags.StringVar(&image.From, "from", "", "the image to add to")
	flags.StringVar(&image.User, "user", "", "the user that it runs as")
	flags.StringVar(&image.Dir, "dir", "", "its working directory")
	for flagName, list := range map[string]*[]string{"env": &image.Env, "entrypoint": &image.Entrypoint} {
		flags.Func(flagName, "one more item of its "+flagName, func(value string) error {
			*list = append(*list, value)
			return nil
		})
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	image.Layers = flags.Args()
	instance, err := realnode.Running(instanceName)
	if err != nil {
		return err
	}
	return instance.AddImage(name, image)
}
