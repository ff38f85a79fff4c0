// Command builtin runs Coder's stock Terraform provisioner as Coder's server
// does, for the coderd in CODER_URL. Usage: builtin NAME TERRAFORM WORKDIR.
package main

import (
	"context"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"cdr.dev/slog/v3"
	"cdr.dev/slog/v3/sloggers/sloghuman"
	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisioner/terraform"
	"github.com/coder/coder/v2/provisionerd"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
)

func main() {
	name, binary, dir := os.Args[1], os.Args[2], os.Args[3]
	address, err := url.Parse(os.Getenv("CODER_URL"))
	if err != nil {
		log.Fatal(err)
	}
	client := codersdk.New(address, codersdk.WithSessionToken(os.Getenv("CODER_SESSION_TOKEN")))
	logger := slog.Make(sloghuman.Sink(os.Stderr))
	conn, listener := drpcsdk.MemTransportPipe()
	provisionerd.New(func(ctx context.Context) (proto.DRPCProvisionerDaemonClient, error) {
		served, err := client.ServeProvisionerDaemon(ctx, codersdk.ServeProvisionerDaemonRequest{
			Name: name, Provisioners: []codersdk.ProvisionerType{codersdk.ProvisionerTypeTerraform},
		})
		if err == nil {
			logger.Info(ctx, "successfully connected to coderd")
		}
		return served, err
	}, &provisionerd.Options{
		Logger: logger, UpdateInterval: time.Second,
		Connector: provisionerd.LocalProvisioners{string(codersdk.ProvisionerTypeTerraform): sdkproto.NewDRPCProvisionerClient(conn)},
	})
	log.Fatal(terraform.Serve(context.Background(), &terraform.ServeOptions{
		ServeOptions: &provisionersdk.ServeOptions{Listener: listener, Logger: logger, WorkDirectory: dir},
		BinaryPath:   binary, CachePath: filepath.Join(dir, "cache"), CliConfigPath: os.Getenv("TF_CLI_CONFIG_FILE"),
	}))
}
