// Command services runs the real systems that the sandbox has as Go modules:
// etcd, and Cluster API's controllers and webhooks.
package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	err := errors.New("usage: services etcd DIR ADDRESS | services capi CERT_DIR WEBHOOK_PORT")
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "etcd":
		err = runEtcd(args[1], args[2])
	case len(args) == 3 && args[0] == "capi":
		err = runCAPI(args[1], args[2])
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func runEtcd(dir, address string) error {
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.UnsafeNoFsync = dir, "error", true
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: address}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.ListenPeerUrls = nil // it is the only member
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-etcd.Err()
}
