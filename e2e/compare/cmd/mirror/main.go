// Command mirror fills a folder with providers, and prints the path of the Terraform
// configuration that uses them. Usage: mirror DIR PROVIDER...
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/coder-vcluster/provisionerd/e2e/compare/internal/mirror"
)

func main() {
	terraform, err := mirror.Find(context.Background(), os.Args[1], os.Args[2:]...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(terraform.CLIConfig)
}
