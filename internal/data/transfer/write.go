package transfer

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// discardTimeout bounds the cleaning up after a failure, which may be that of the connection.
const discardTimeout = 30 * time.Second

// target is a volume that is about to be written.
type target struct {
	Volume
	// owners says that the storage lets files be given to any user.
	owners bool
	// free is the room for more files, in bytes.
	free int64
	// inodes is how many more files there can be.
	inodes int
}

// survey measures a volume, and calls each for every path in it, a folder before what it holds. Where the storage
// does not let root give files away, it returns the volume as the user has it to whom the files are to belong.
func (v Volume) survey(ctx context.Context, user owner, each func(name string, isFolder bool)) (target, error) {
	t := target{Volume: v}
	var lines [4]string
	squashed := func() bool { return lines[1] == "no-owners" && user.uid != 0 }
	err := pipe(func(to io.Writer) error {
		_, err := v.run(ctx, call{doing: "list", script: "survey", stdout: to, codes: []string{"1"}, harmless: changedMeanwhile})
		return err
	}, func(from io.Reader) (err error) {
		text := bufio.NewReader(from)
		for i := range lines {
			line, _ := text.ReadString('\n') // The script's own error says why a line is missing.
			lines[i] = strings.TrimSpace(line)
		}
		if squashed() {
			return nil
		}
		return listing(text, each)
	})
	if squashed() {
		if v, err = v.as(ctx, user); err != nil {
			return t, err
		}
		return v.survey(ctx, owner{}, each)
	}
	if err != nil {
		return t, err
	}
	var all, kibibytes int64
	if _, err := fmt.Sscan(lines[2], &all, &kibibytes); err != nil {
		return t, fmt.Errorf("measure the claim %s: df printed %q", v.Name(), lines[2])
	}
	// Some file systems make inodes as they need them, and report none.
	if _, err := fmt.Sscan(lines[3], &all, &t.inodes); err != nil || all == 0 {
		t.inodes = math.MaxInt32
	}
	t.tar, t.owners, t.free = tarKind(lines[0]), lines[1] == "owners", kibibytes<<10
	if !t.owners {
		v.report.Warnf("The storage of %s refuses chown, so all files that arrive there belong to one user.", v.Name())
	}
	return t, nil
}

// listing reads the paths that scripts/survey.sh prints.
func listing(from io.Reader, each func(name string, isFolder bool)) error {
	last := ""
	err := records(from, "\x00", func(record string) error {
		name := pathOf(record)
		if last != "" {
			each(last, name == last)
		}
		if name == last {
			name = ""
		}
		last = name
		return nil
	})
	if last != "" {
		each(last, false)
	}
	return err
}

// unpackFlags are those with which tar writes here.
func (t target) unpackFlags() (flags []string) {
	if t.tar == gnuTar {
		flags = append(slices.Clone(attributeFlags), "--warning=no-timestamp")
	}
	if !t.owners {
		flags = append(flags, "-o")
	}
	return flags
}

// stage unpacks a tar beside the volume's files, in the place of what was staged before.
func (t target) stage(ctx context.Context, from io.Reader, flags ...string) error {
	remarks, err := t.run(ctx, call{doing: "write", script: "stage", args: append(flags, t.unpackFlags()...), stdin: from})
	if remarks != "" {
		t.report.Warnf("While %s was written:\n%s", t.Name(), remarks)
	}
	return err
}

// commit makes the calls. If there is a tail, the last call reads it.
func (t target) commit(ctx context.Context, changes calls, tail func(io.Writer) error) error {
	harmless := changedMeanwhile
	if !t.owners {
		harmless = notOurs
	}
	return pipe(func(to io.Writer) error {
		text := bufio.NewWriterSize(to, 32<<10)
		for _, line := range changes {
			_, _ = text.WriteString(line) // Flush returns the error.
		}
		if tail != nil {
			if err := tail(text); err != nil {
				return err
			}
		}
		return text.Flush()
	}, func(from io.Reader) error {
		remarks, err := t.run(ctx, call{doing: "write", script: "commit", args: []string{strings.ToLower(rand.Text()[:8])}, stdin: from, codes: []string{"3"}, harmless: harmless})
		if remarks != "" {
			t.report.Infof("While %s was written:\n%s", t.Name(), remarks)
		}
		return err
	})
}

// finish is a commit that ends by giving the folders their owners, modes and times.
func (t target) finish(ctx context.Context, changes calls, all folders, skip func(string) bool) error {
	flags := t.unpackFlags()
	if t.tar == gnuTar {
		flags = append(flags, "--warning=no-xattr-write") // Storage with no ACLs has none to remove.
	}
	if t.tar != gnuTar && !t.owners {
		modes := amendments{}
		for name, header := range all {
			// A folder that its owner cannot enter would keep tar from those below it.
			if !skip(name) {
				modes.chmod(name, header.Mode|0o100)
			}
		}
		changes = append(changes, modes.calls("in_volume")...)
	}
	changes.add("folders", flags...)
	return t.commit(ctx, changes, func(to io.Writer) error { return all.write(to, t.tar, skip) })
}

// discard deletes what has been staged. If that fails, the next transfer does it.
func (t target) discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	_ = t.commit(ctx, calls{"end\n"}, nil)
}
