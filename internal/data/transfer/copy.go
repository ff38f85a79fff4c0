package transfer

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// DiffersError says that a copy is not what its source is.
type DiffersError struct {
	// Path is set if a file's extended attributes or ACLs differ.
	Path string
}

func (e *DiffersError) Error() string {
	if e.Path != "" {
		return fmt.Sprintf("%q lacks extended attributes or ACLs that it has in the old claim", e.Path)
	}
	return "its files differ from the old claim's, or could not be compared"
}

// copier copies a volume that is at rest into one that nothing uses.
type copier struct {
	source Volume
	target target
	// holes holds the files that have holes, and attributes the extended attributes of the files that have any.
	holes      map[string]bool
	attributes map[string]map[string]string
	folders    folders
}

// Copy empties a volume that nothing uses, copies another's files into it, and compares the two.
// Its errors include [*NoRoomError] and [*DiffersError].
func Copy(ctx context.Context, from, to Volume) error {
	source, user, err := from.inspect(ctx)
	if err != nil {
		return err
	}
	c := &copier{source: source, holes: map[string]bool{}, attributes: map[string]map[string]string{}, folders: folders{}}
	var size int64
	if err := source.sizes(ctx, func(name string, file usage) {
		if size += file.room; file.holes {
			c.holes[name] = true
		}
	}); err != nil {
		return err
	}
	if err := c.empty(ctx, to, user); err != nil {
		return err
	}
	if c.target.free < size {
		return &NoRoomError{Size: size, Room: c.target.free}
	}
	if source.tar != gnuTar {
		to.report.Warnf("The image's tar cannot read extended attributes or ACLs, so those of %s are neither copied nor compared.", source.Name())
	}
	to.report.Infof("Copying %s from the old claim %s", Size(size), source.Name())
	if err := c.copy(ctx, &Progress{Report: to.report, What: "Copying " + source.Name(), Every: 10 * time.Second, Total: size}); err != nil {
		return err
	}
	to.report.Infof("Verifying the copy of %s", source.Name())
	if err := c.compareAttributes(ctx); err != nil {
		return err
	}
	if err := c.compareDigests(ctx); err != nil {
		return err
	}
	return c.compareHoles(ctx)
}

// empty deletes what an interrupted copy has left.
func (c *copier) empty(ctx context.Context, volume Volume, user owner) (err error) {
	isEmpty := true
	if c.target, err = volume.survey(ctx, user, func(string, bool) { isEmpty = false }); err != nil || isEmpty {
		return err
	}
	if _, err := c.target.run(ctx, call{doing: "empty", script: "empty"}); err != nil {
		return err
	}
	c.target, err = c.target.survey(ctx, owner{}, func(string, bool) {})
	return err
}

func (c *copier) copy(ctx context.Context, progress io.Writer) error {
	var changes calls
	err := pipe(func(to io.Writer) error { return c.source.read(ctx, io.MultiWriter(to, progress), nil, false) }, func(from io.Reader) error {
		return pipe(func(to io.Writer) error {
			// Each write would be a message of its own, and most of tar's are small.
			buffered := bufio.NewWriterSize(to, 64<<10)
			p := newPacker(buffered, c.target, c.folders)
			if err := entriesOf(from, func(name string, header *tar.Header, content io.Reader) error {
				return c.pack(p, name, header, content)
			}); err != nil {
				return err
			}
			changes = p.remaining()
			return errors.Join(p.tar.Close(), buffered.Flush())
		}, func(packed io.Reader) error { return c.target.stage(ctx, packed) })
	})
	if err != nil {
		return err
	}
	return c.target.finish(ctx, append(changes, "merge\n"), c.folders, func(string) bool { return false })
}

func entriesOf(from io.Reader, each func(name string, header *tar.Header, content io.Reader) error) error {
	for entries := tar.NewReader(from); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = each(pathOf(header.Name), header, entries)
		}
		if err != nil {
			return err
		}
	}
}

func (c *copier) pack(p *packer, name string, header *tar.Header, content io.Reader) error {
	if reserved.Covering(name) != "" {
		return nil
	}
	// The root may be the storage's own, so nothing is demanded of it.
	if found := attributesOf(header); len(found) > 0 && name != "" && header.Typeflag != tar.TypeLink {
		c.attributes[name] = found
	}
	if header.Typeflag == tar.TypeDir {
		c.folders.add(header)
		return p.folder(name)
	}
	return p.file(name, header, content, c.holes[name] || isSparse(header))
}

// compareAttributes reads back the files that have extended attributes, since tar is the one tool in every image that shows those.
func (c *copier) compareAttributes(ctx context.Context) error {
	if len(c.attributes) == 0 {
		return nil
	}
	var names strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.attributes)) {
		names.WriteString("." + name + "\x00")
	}
	err := pipe(func(to io.Writer) error {
		args := slices.Concat(gnuReadFlags, []string{"--no-recursion", "--no-unquote", "--null", "--files-from=-"})
		_, err := c.target.run(ctx, call{doing: "verify", script: "read", args: args, stdin: strings.NewReader(names.String()), stdout: to})
		return err
	}, func(from io.Reader) error {
		return entriesOf(from, func(name string, header *tar.Header, _ io.Reader) error {
			if maps.Equal(attributesOf(header), c.attributes[name]) {
				delete(c.attributes, name)
			}
			return nil
		})
	})
	if err == nil && len(c.attributes) > 0 {
		return &DiffersError{Path: slices.Min(slices.Collect(maps.Keys(c.attributes)))[1:]}
	}
	return err
}

func (c *copier) compareDigests(ctx context.Context) error {
	owners := ""
	if c.target.owners {
		owners = "%u %g"
	}
	digests, err := kube.InParallel(ctx, []Volume{c.source, c.target.Volume}, func(ctx context.Context, volume Volume) (string, error) {
		var text strings.Builder
		_, err := volume.run(ctx, call{doing: "verify", script: "digest", args: []string{owners, volume.pod.Name}, stdout: &text})
		return text.String(), err
	})
	if err == nil && (digests[0] == "" || digests[0] != digests[1]) {
		return &DiffersError{}
	}
	return err
}

// compareHoles only warns, since a file reads the same without its holes.
func (c *copier) compareHoles(ctx context.Context) error {
	if len(c.holes) == 0 {
		return nil
	}
	var filled []string
	err := c.target.sizes(ctx, func(name string, file usage) {
		if c.holes[name] && !file.holes {
			filled = append(filled, name[1:])
		}
	})
	if len(filled) > 0 {
		c.target.report.Warnf("In %s, %q and %d more files take their full size, which they did not in the old claim.", c.target.Name(), filled[0], len(filled)-1)
	}
	return err
}
