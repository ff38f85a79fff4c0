package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// staging is the folder of a volume in which new files wait until all have come.
const staging = ".provisionerd-staging"

// content begins a find for a volume's own top-level entries.
const content = "find . -mindepth 1 -maxdepth 1 ! -name lost+found ! -name " + staging

// Volume is a claim that a transfer's pod has mounted.
type Volume struct {
	Claim  kube.Key
	client *kube.Client
	pod    kube.Key
}

// Name returns the claim as NAMESPACE/NAME.
func (v Volume) Name() string { return v.Claim.Namespace + "/" + v.Claim.Name }

// Close deletes the volume's pod.
func (v Volume) Close(ctx context.Context) error {
	return v.client.Delete(ctx, v.pod, metav1.DeleteOptions{})
}

// lastWords keeps the end of a command's messages.
type lastWords []byte

func (l *lastWords) Write(data []byte) (int, error) {
	*l = append(*l, data...)
	*l = (*l)[max(0, len(*l)-1024):]
	return len(data), nil
}

// run runs a script in the volume's root, and returns what it wrote to its standard error.
func (v Volume) run(ctx context.Context, doing, script string, stdin io.Reader, stdout io.Writer) (string, error) {
	var messages lastWords
	err := v.client.Exec(ctx, kube.Command{Pod: v.pod, Args: []string{"sh", "-c", "set -e; export LC_ALL=C; cd volume; " + script}, Stdin: stdin, Stdout: stdout, Stderr: &messages})
	said := strings.TrimSpace(string(messages))
	if _, exited := errors.AsType[*kube.ExitError](err); exited {
		err = fmt.Errorf("%s (%w)", said, err)
	}
	if err != nil {
		return said, fmt.Errorf("%s the claim %s: %w", doing, v.Name(), err)
	}
	return said, nil
}

func (v Volume) output(ctx context.Context, doing, script string) (string, error) {
	var text strings.Builder
	_, err := v.run(ctx, doing, script, nil, &text)
	return strings.TrimSpace(text.String()), err
}

// Encoding is how a stream of files is sent.
type Encoding string

// The encodings, as tar's flag for each.
const (
	Tar     Encoding = ""
	TarGzip Encoding = "z"
)

// Read writes the volume's files, and returns tar's remarks. With inUse, a file that changes meanwhile is only a remark.
func (v Volume) Read(ctx context.Context, to io.Writer, encoding Encoding, inUse bool) (remarks string, _ error) {
	script := fmt.Sprintf("tar -c%sf - --numeric-owner --exclude=./lost+found --exclude=./%s .", encoding, staging)
	if inUse {
		script += " || [ $? = 1 ]"
	}
	return v.run(ctx, "read", script, nil, to)
}

func (v Volume) kibibytes(ctx context.Context, script string, field int) (int64, error) {
	text, err := v.output(ctx, "measure", script)
	if err != nil {
		return 0, err
	}
	fields := append(strings.Fields(text[strings.LastIndex(text, "\n")+1:]), make([]string, field+1)...)
	number, err := strconv.ParseInt(fields[field], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("measure the claim %s: `%s` printed %q", v.Name(), script, text)
	}
	return number << 10, nil
}

// Used returns how many bytes of storage the volume's files take.
func (v Volume) Used(ctx context.Context) (int64, error) { return v.kibibytes(ctx, "du -sk .", 0) }

// Free deletes what an interrupted transfer has staged, and returns how many more bytes the volume takes.
func (v Volume) Free(ctx context.Context) (int64, error) {
	return v.kibibytes(ctx, "rm -rf "+staging+"; df -Pk .", 3)
}

// Empty deletes the volume's files.
func (v Volume) Empty(ctx context.Context) error {
	_, err := v.output(ctx, "empty", content+" -exec rm -rf {} +")
	return err
}

// Stage unpacks files beside the volume's own, which stay as they are until [Volume.Commit].
// It has them written to disk as they come, which leaves the commit little to wait for.
func (v Volume) Stage(ctx context.Context, from io.Reader, encoding Encoding) error {
	_, err := v.run(ctx, "write", fmt.Sprintf(`rm -rf %[2]s; mkdir %[2]s
(exec >/dev/null 2>&1; while sleep 1 && kill -0 $$; do sync -f .; done) &
exec tar -x%[1]spf - --numeric-owner -C %[2]s`, encoding, staging), from, io.Discard)
	return err
}

// Commit puts the staged files in the place of the volume's own, also of those that an agent makes again meanwhile.
// The root gets its owner and mode where the storage allows that.
func (v Volume) Commit(ctx context.Context) error {
	_, err := v.output(ctx, "write", fmt.Sprintf(`%[1]s -exec rm -rf {} +
rm -rf %[2]s/lost+found %[2]s/%[2]s
find %[2]s -mindepth 1 -maxdepth 1 -exec sh -ec 'for new; do rm -rf "./${new##*/}"; mv "$new" .; done' sh {} +
chown "$(stat -c %%u:%%g %[2]s)" . && chmod "$(stat -c 0%%a %[2]s)" . || true
rmdir %[2]s
sync -f . 2>/dev/null || sync`, content, staging))
	return err
}

// Digest sums up the names, types, owners, modes, links, times and contents of the volume's files.
// It leaves out what tar does not copy, and the times of folders and links, which not every tar sets.
func (v Volume) Digest(ctx context.Context) (string, error) {
	const each = `find . -mindepth 1 -path ./lost+found -prune -o -path ./` + staging + ` -prune -o `
	// A pipe hides a failure, so each failure adds a line that no other volume has.
	return v.output(ctx, "verify", `{
  `+each+`! -type s -exec stat -c '%N %f %u %g' {} + &&
  `+each+`-type f -exec stat -c '%n %Y' {} + &&
  `+each+`-type f -exec sha256sum {} + || echo "failed in `+v.pod.Name+`"
} | sort | sha256sum`)
}
