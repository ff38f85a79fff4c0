package transfer

import (
	"archive/tar"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// namesPerCall keeps a command far below the limit on its arguments.
const namesPerCall = 200

// calls are lines for scripts/commit.sh.
type calls []string

var quoting = strings.NewReplacer(`'`, `'\''`, "\n", `'"$newline"'`)

func (c *calls) add(function string, args ...string) {
	for _, arg := range args {
		function += " '" + quoting.Replace(arg) + "'"
	}
	*c = append(*c, function+"\n")
}

// amendments holds paths by the command that gives them what BusyBox's tar does not. That tar gives a
// symbolic link no owner, and unless it runs as root, it sets no folder's mode and no setuid bit.
type amendments map[string][]string

func (a amendments) chown(name string, header *tar.Header) {
	command := fmt.Sprintf("chown -h %d:%d", header.Uid, header.Gid)
	a[command] = append(a[command], "."+name)
}

func (a amendments) chmod(name string, mode int64) {
	command := fmt.Sprintf("chmod %o", mode)
	a[command] = append(a[command], "."+name)
}

// calls returns the commands as arguments of a function that says where they run.
func (a amendments) calls(where string) (all calls) {
	for _, command := range slices.Sorted(maps.Keys(a)) {
		for names := range slices.Chunk(a[command], namesPerCall) {
			all.add(where+" "+command, names...)
		}
	}
	return all
}
