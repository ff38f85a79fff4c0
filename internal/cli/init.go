package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/templates"
)

func initCommand() *serpent.Command {
	return &serpent.Command{
		Use:               "init DIR",
		Short:             "Write the default template into a new or empty directory.",
		Middleware:        takesArgs(1),
		CompletionHandler: completeDirectories(),
		Handler: func(inv *serpent.Invocation) error {
			dir := inv.Args[0]
			entries, err := os.ReadDir(dir)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			// A repository made for the template is as good as empty.
			if len(entries) > 1 || len(entries) == 1 && entries[0].Name() != ".git" {
				return fmt.Errorf("%s is not empty: choose a new directory", dir)
			}
			if err := os.CopyFS(dir, templates.Default()); err != nil {
				return fmt.Errorf("write the template: %w", err)
			}
			_, err = fmt.Fprintf(inv.Stdout, "Wrote the template to %s. Next:\n\n  coder templates push vcluster --directory %[1]q\n", dir)
			return err
		},
	}
}
