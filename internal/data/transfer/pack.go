package transfer

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	attributePrefix = "SCHILY.xattr."
	accessACL       = attributePrefix + "system.posix_acl_access"
	defaultACL      = attributePrefix + "system.posix_acl_default"
	// noACL is an ACL of version 2 with no entries. Setting it removes the one that a folder has.
	noACL = "\x02\x00\x00\x00"
	// pieceSize is the most of a file with holes that is held in memory.
	pieceSize = 4 << 20
)

// attributesOf returns an entry's extended attributes, as PAX records.
func attributesOf(header *tar.Header) map[string]string {
	found := maps.Clone(header.PAXRecords)
	maps.DeleteFunc(found, func(key, _ string) bool { return !strings.HasPrefix(key, attributePrefix) })
	return found
}

// headerFor returns what a kind of tar needs of an entry, to write it at a path.
func headerFor(kind tarKind, name string, from *tar.Header) *tar.Header {
	header := &tar.Header{
		Typeflag: from.Typeflag, Name: "." + name, Linkname: from.Linkname, Size: from.Size, Mode: from.Mode & 0o7777, Uid: from.Uid, Gid: from.Gid,
		ModTime: from.ModTime, Devmajor: from.Devmajor, Devminor: from.Devminor, Format: tar.FormatPAX, PAXRecords: attributesOf(from),
	}
	if header.Typeflag == tar.TypeGNUSparse {
		header.Typeflag = tar.TypeReg
	}
	// BusyBox reads long names, large sizes and large ids in this format alone.
	if kind != gnuTar {
		header.Format, header.PAXRecords, header.ModTime = tar.FormatGNU, nil, header.ModTime.Truncate(time.Second)
	}
	return header
}

// folders holds the entry of each folder, by its path.
type folders map[string]*tar.Header

func (f folders) add(header *tar.Header) {
	name := pathOf(header.Name)
	f[name] = headerFor(gnuTar, name, header)
}

// write writes a tar.gz that gives folders which exist their owners, modes, attributes and times.
func (f folders) write(to io.Writer, kind tarKind, skip func(string) bool) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(f)), skip)
	// GNU tar sets a folder's mode after those below it. BusyBox sets it at once, which can lock it out.
	if kind != gnuTar {
		slices.Reverse(names)
	}
	text := compress(to)
	entries := tar.NewWriter(text)
	for _, name := range names {
		header := headerFor(kind, name, f[name])
		if kind == gnuTar {
			header.PAXRecords = map[string]string{accessACL: noACL, defaultACL: noACL}
			maps.Copy(header.PAXRecords, f[name].PAXRecords)
		}
		if err := entries.WriteHeader(header); err != nil {
			return err
		}
	}
	if err := entries.Close(); err != nil {
		return err
	}
	return text.Close()
}

func compress(to io.Writer) *gzip.Writer {
	text, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // The level is valid.
	return text
}

// packer writes a tar of chosen entries, in a form that any tar unpacks as any user.
type packer struct {
	tar     *tar.Writer
	kind    tarKind
	folders folders
	written map[string]bool
	// assembly holds the calls that put the files with holes together.
	assembly calls
	pieces   int
	owners   bool
	amend    amendments
}

func newPacker(to io.Writer, t target, known folders) *packer {
	return &packer{tar: tar.NewWriter(to), kind: t.tar, owners: t.owners, folders: known, written: map[string]bool{"": true}, amend: amendments{}}
}

// remaining returns the calls that complete the files once they are unpacked.
func (p *packer) remaining() calls { return slices.Concat(p.assembly, p.amend.calls("in_staging")) }

// folder writes a folder and those above it, unless they have been written. Its mode and its ACLs
// come last, from [folders.write], since they could keep files out or be inherited by them.
func (p *packer) folder(name string) error {
	if p.written[name] {
		return nil
	}
	p.written[name] = true
	if err := p.folder(parent(name)); err != nil || p.folders[name] == nil {
		return err
	}
	header := headerFor(p.kind, name, p.folders[name])
	header.Mode |= 0o700
	delete(header.PAXRecords, accessACL)
	delete(header.PAXRecords, defaultACL)
	return p.tar.WriteHeader(header)
}

// file writes an entry that is no folder.
func (p *packer) file(name string, from *tar.Header, content io.Reader, holes bool) error {
	if err := p.folder(parent(name)); err != nil {
		return err
	}
	header := headerFor(p.kind, name, from)
	switch {
	case p.kind == gnuTar:
	case p.owners && header.Typeflag == tar.TypeSymlink:
		p.amend.chown(name, header)
	case !p.owners && header.Typeflag == tar.TypeReg && header.Mode&^0o777 != 0:
		p.amend.chmod(name, header.Mode)
	}
	if holes && header.Typeflag == tar.TypeReg {
		return p.inPieces(name, header, content)
	}
	if err := p.tar.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	_, err := io.Copy(p.tar, content)
	return err
}

// link writes a further name of a file.
func (p *packer) link(name, target string, from tar.Header) error {
	from.Typeflag, from.Linkname, from.Size, from.PAXRecords = tar.TypeLink, "."+target, 0, nil
	return p.file(name, &from, nil, false)
}

// inPieces writes a file with holes as an empty one, and its data as pieces for dd. Neither archive/tar nor BusyBox has sparse entries.
func (p *packer) inPieces(name string, header *tar.Header, content io.Reader) error {
	size, mode := header.Size, header.Mode
	header.Size, header.Mode = 0, mode|0o200
	if err := p.tar.WriteHeader(header); err != nil {
		return err
	}
	buffer, piece := make([]byte, holeSize), []byte(nil)
	for number := 0; ; number++ {
		block, err := readBlock(content, buffer)
		if err != nil {
			return err
		}
		if len(piece) > 0 && (isHole(block) || len(piece) == pieceSize) {
			if err := p.piece(name, piece, number-(len(piece)+holeSize-1)/holeSize); err != nil {
				return err
			}
			piece = piece[:0]
		}
		if len(block) == 0 {
			p.assembly.add("seal", name, strconv.FormatInt(size, 10), fmt.Sprintf("%o", mode), strconv.FormatInt(header.ModTime.Unix(), 10))
			return nil
		}
		if !isHole(block) {
			piece = append(piece, block...)
		}
	}
}

func (p *packer) piece(name string, data []byte, block int) error {
	p.pieces++
	p.assembly.add("fill", name, strconv.Itoa(p.pieces), strconv.Itoa(block))
	if err := p.tar.WriteHeader(&tar.Header{Name: fmt.Sprintf("./%s/%d", staging, p.pieces), Size: int64(len(data)), Mode: 0o600, ModTime: time.Unix(1e9, 0)}); err != nil {
		return err
	}
	_, err := p.tar.Write(data)
	return err
}
