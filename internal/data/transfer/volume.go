package transfer

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/report"
)

// staging is the folder of a volume in which new files wait. scripts/common.sh has the name too.
const staging = ".provisionerd-staging"

// reserved matches what belongs to a volume and not to its owner. No transfer copies or replaces it.
var reserved = Patterns{"/lost+found", "/" + staging}

// Volume is a claim that a transfer's pod has mounted.
type Volume struct {
	Claim  kube.Key
	report *report.Reporter
	pod    kube.Key
	// folder is where the pod has the claim, relative to its working folder.
	folder string
	exec   func(context.Context, kube.Command) error
	// as mounts the claim in another pod, which runs as a user.
	as func(context.Context, owner) (Volume, error)
	// tar is known once the volume has been inspected or surveyed.
	tar tarKind
}

// Name returns the claim as NAMESPACE/NAME.
func (v Volume) Name() string { return v.Claim.Namespace + "/" + v.Claim.Name }

// owner is that of a file.
type owner struct{ uid, gid int64 }

// commonest returns the owner with the most files, other than root. It returns root if there is no other.
func commonest(files map[owner]int) (found owner) {
	for candidate, count := range files {
		if candidate.uid != 0 && (found.uid == 0 || count > files[found] || count == files[found] && candidate.uid < found.uid) {
			found = candidate
		}
	}
	return found
}

// tarKind says what the image's tar can do.
type tarKind string

const (
	// gnuTar knows holes and extended attributes. BusyBox's tar knows neither.
	gnuTar tarKind = "gnu"
	// minimalTar lacks even --exclude, as Debian's build of BusyBox does.
	minimalTar tarKind = "minimal"
)

// attributeFlags make GNU tar copy extended attributes. Linux stores ACLs as two of those, with numeric ids.
// An SELinux label is left out, since it belongs to the pod that has the volume.
var attributeFlags = []string{"--xattrs", "--xattrs-include=user.*", "--xattrs-include=system.posix_acl_*", "--xattrs-include=security.capability"}

//go:embed scripts
var scripts embed.FS

var commentsAndIndents = regexp.MustCompile(`(?m)^ *(#.*\n)?`)

// script returns a script without its comments. It travels in a URL, whose length proxies limit.
func script(name string) string {
	text := slices.Concat(document.Must(scripts.ReadFile("scripts/common.sh")), document.Must(scripts.ReadFile("scripts/"+name+".sh")))
	return string(commentsAndIndents.ReplaceAll(text, nil))
}

// call is one run of a script.
type call struct {
	// doing is the verb of its error.
	doing, script string
	args          []string
	stdin         io.Reader
	stdout        io.Writer
	// A script that ends with one of the codes has succeeded if all its messages are harmless.
	codes    []string
	harmless *regexp.Regexp
}

// run runs a script, and returns its messages.
func (v Volume) run(ctx context.Context, c call) (string, error) {
	said := &messages{harmless: c.harmless}
	text, whole := script(c.script), func() bool { return true }
	switch {
	case c.stdout != nil:
		receipt := newReceipt(c.stdout)
		defer receipt.release()
		text, whole, c.stdout = receipt.around(text), receipt.isWhole, receipt
		if c.stdin == nil {
			c.stdin = receipt
		}
	case c.stdin != nil:
		input := &untilEnough{Reader: c.stdin}
		c.stdin, c.stdout = input, input
	default:
		c.stdout = io.Discard
	}
	args := append([]string{"sh", "-c", text, "sh", v.folder}, c.args...)
	err := v.exec(ctx, kube.Command{Pod: v.pod, Args: args, Stdin: c.stdin, Stdout: c.stdout, Stderr: said})
	said.flush()
	if exit, exited := errors.AsType[*kube.ExitError](err); exited {
		if err = fmt.Errorf("%s (%w)", said, err); slices.Contains(c.codes, exit.Code) && said.allHarmless() {
			err = nil
		}
	}
	if err == nil && !whole() {
		err = errors.New("the connection lost the end of the output; try again")
	}
	if err != nil {
		return "", fmt.Errorf("%s the claim %s: %w", c.doing, v.Name(), err)
	}
	return said.String(), nil
}

// untilEnough is a script's input, which ends as soon as the script prints something. See leave in scripts/common.sh.
type untilEnough struct {
	io.Reader
	enough atomic.Bool
}

func (u *untilEnough) Write(data []byte) (int, error) {
	u.enough.Store(true)
	return len(data), nil
}

func (u *untilEnough) Read(data []byte) (int, error) {
	if u.enough.Load() {
		return 0, io.EOF
	}
	return u.Reader.Read(data)
}

// pipe runs two functions side by side, the second reading what the first writes. It returns the error that came first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	from, to := io.Pipe()
	errs := make(chan error, 2)
	go func() {
		err := write(to)
		errs <- err
		to.CloseWithError(err)
	}()
	err := read(from)
	if err == nil {
		_, err = io.Copy(io.Discard, from) // tar may end before the padding of its archive.
	}
	errs <- err
	from.CloseWithError(err)
	return cmp.Or(<-errs, <-errs)
}
