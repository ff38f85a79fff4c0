package transfer

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// inspect finds out which tar the pod has, and who has most of the files at the top. Where the
// storage does not let root read those, it returns the volume as that user has it.
func (v Volume) inspect(ctx context.Context) (Volume, owner, error) {
	var text strings.Builder
	if _, err := v.run(ctx, call{doing: "read", script: "inspect", stdout: &text}); err != nil {
		return v, owner{}, err
	}
	words, owners := append(strings.Fields(text.String()), "", ""), map[owner]int{}
	for _, word := range words[2:] {
		var found owner
		if _, err := fmt.Sscanf(word, "%d:%d", &found.uid, &found.gid); err == nil {
			owners[found]++
		}
	}
	user := commonest(owners)
	var err error
	if words[1] == "denied" && user.uid != 0 {
		v.report.Infof("The storage of %s does not let root read its files, so user %d reads them", v.Name(), user.uid)
		v, err = v.as(ctx, user)
	}
	v.tar = tarKind(words[0])
	return v, user, err
}

// Read writes the volume's files as a tar.gz, and checks that as a restore would. With inUse, a file that
// changes meanwhile is only a warning. A file that cannot be read is always an error.
func (v Volume) Read(ctx context.Context, to io.Writer, exclude Patterns, inUse bool) (index *Index, _ error) {
	v, _, err := v.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if v.tar == minimalTar && len(exclude) > 0 {
		return nil, fmt.Errorf("the image's tar cannot leave out files of %s; name an image that has GNU tar with --image", v.Name())
	}
	if v.tar != gnuTar {
		v.report.Warnf("The image's tar cannot read extended attributes or ACLs. If files of %s have any, name an image that has GNU tar with --image.", v.Name())
	}
	err = pipe(
		func(scanned io.Writer) error { return v.read(ctx, io.MultiWriter(to, scanned), exclude, inUse, "-z") },
		func(stream io.Reader) (err error) {
			if index, err = Scan(stream); err != nil {
				return fmt.Errorf("the files of %s did not arrive whole: %w", v.Name(), err)
			}
			return nil
		})
	return index, err
}

// gnuReadFlags leave out the times that no restore sets.
var gnuReadFlags = slices.Concat(attributeFlags, []string{"--format=posix", "--pax-option=delete=atime,delete=ctime", "--sparse", "--no-wildcards-match-slash"})

func (v Volume) read(ctx context.Context, to io.Writer, exclude Patterns, inUse bool, flags ...string) error {
	if v.tar == gnuTar {
		flags = append(flags, gnuReadFlags...)
	}
	if v.tar != minimalTar {
		flags = append(flags, slices.Concat(reserved, exclude).flags()...)
	}
	c := call{doing: "read", script: "read", args: append(flags, "."), stdout: to, harmless: changedMeanwhile}
	if inUse {
		c.codes = []string{"1", "2"}
	}
	remarks, err := v.run(ctx, c)
	if remarks != "" {
		v.report.Warnf("While %s was read:\n%s", v.Name(), remarks)
	}
	return err
}

// usage is what one name of a file takes of its volume.
type usage struct {
	// room is shared among the names of a file that has several.
	room  int64
	holes bool
}

// sizes calls each for every regular file.
func (v Volume) sizes(ctx context.Context, each func(name string, file usage)) error {
	return pipe(func(to io.Writer) error {
		_, err := v.run(ctx, call{doing: "measure", script: "sizes", stdout: to, codes: []string{"1"}, harmless: changedMeanwhile})
		return err
	}, func(from io.Reader) error {
		return records(from, "//\n", func(record string) error {
			var sectors, size, links int64
			if _, err := fmt.Sscanf(record, "%d %d %d", &sectors, &size, &links); err != nil {
				return fmt.Errorf("measure the claim %s: stat printed %q", v.Name(), record)
			}
			_, name, _ := strings.Cut(record, " .")
			each(name, usage{room: sectors * 512 / max(links, 1), holes: sectors*512+holeSize <= size})
			return nil
		})
	})
}

// records calls each with every record that has its end.
func records(from io.Reader, end string, each func(string) error) error {
	scanner := bufio.NewScanner(from)
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.Index(data, []byte(end)); i >= 0 {
			return i + len(end), data[:i], nil
		}
		return 0, nil, nil
	})
	for scanner.Scan() {
		if err := each(scanner.Text()); err != nil {
			return err
		}
	}
	return scanner.Err()
}
