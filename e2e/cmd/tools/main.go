// Command tools prints the paths of programs that the tests run, one a line, and
// first gets those that are missing. Without arguments it takes all that `make test` runs.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/coder-vcluster/provisionerd/e2e/internal/tools"
)

func main() {
	programs, code := os.Args[1:], 0
	if len(programs) == 0 {
		programs = tools.Programs()
	}
	for _, program := range programs {
		path, err := tools.Find(context.Background(), os.Stderr, program)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
			continue
		}
		fmt.Println(path)
	}
	os.Exit(code)
}
