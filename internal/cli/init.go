package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coder/serpent"

	"github.com/coder-vcluster/provisionerd/templates"
)

func initCommand() *serpent.Command {
	var builtIn bool
	return &serpent.Command{
		Use:   "init DIR",
		Short: "Write the default template into a new or empty directory.",
		Options: serpent.OptionSet{{
			Flag: "built-in", Value: serpent.BoolOf(&builtIn),
			Description: "Write it without tags, for Coder's built-in provisioners, which need no licence.",
		}},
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
			tags := filepath.Join(dir, templates.TagsFile)
			note := fmt.Sprintf("Its jobs go to provisionerd's daemon, which needs Coder Premium.\nWithout a licence, delete %s, as `init --built-in` does.", tags)
			if builtIn {
				// A variable that switches the tag off would have to be given again at
				// every push: Coder works out a version's tags from that request alone.
				if err := os.Remove(tags); err != nil {
					return fmt.Errorf("write the template: %w", err)
				}
				note = "Its jobs go to Coder's built-in provisioners, which need `provisionerd install-terraform`."
			}
			_, err = fmt.Fprintf(inv.Stdout, "Wrote the template to %s.\n%s\nNext:\n\n  coder templates push --directory %[1]q\n", dir, note)
			return err
		},
	}
}
