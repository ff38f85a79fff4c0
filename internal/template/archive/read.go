package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/coder-vcluster/provisionerd/internal/ram"
)

// maxStreamBytes leaves room for each entry's headers and padding. It bounds
// what is decompressed without becoming a file, such as endless headers.
const maxStreamBytes = MaxBytes + MaxEntries*2048

// Read reads a plain tar archive, the form in which Coder sends a template.
func Read(data []byte) (*Files, error) {
	return readTar(New(), bytes.NewReader(data))
}

// ReadPackage reads a zip or a tar archive, the latter plain or compressed with
// gzip or bzip2. The content tells which, since servers label them unreliably.
func ReadPackage(account ram.Account, data []byte) (*Files, error) {
	files := NewOn(account)
	switch {
	case len(data) > 262 && string(data[257:262]) == "ustar":
		return readTar(files, bytes.NewReader(data))
	case bytes.HasPrefix(data, []byte("PK")):
		return readZip(files, data)
	case bytes.HasPrefix(data, []byte("BZh")):
		return readTar(files, bzip2.NewReader(bytes.NewReader(data)))
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		stream, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, damaged(err)
		}
		return readTar(files, stream)
	}
	return nil, errors.New("it is not a zip, tar, tar.gz or tar.bz2 archive")
}

func readTar(files *Files, stream io.Reader) (*Files, error) {
	limited := &io.LimitedReader{R: stream, N: maxStreamBytes}
	err := files.readEntries(tar.NewReader(limited))
	if err == nil {
		// A compressed stream's checksum follows the archive's end.
		if _, err = io.Copy(io.Discard, limited); err != nil {
			err = damaged(err)
		}
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("the archive is %w of %d MiB", ErrLimit, MaxBytes>>20)
	}
	if err != nil {
		return nil, err
	}
	return files, nil
}

func (f *Files) readEntries(archive *tar.Reader) error {
	for count := 1; ; count++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return damaged(err)
		}
		if count > MaxEntries {
			return errEntries()
		}
		// Devices, pipes and global headers have no content for a template.
		switch header.Typeflag {
		case tar.TypeDir:
			err = f.Mkdir(header.Name)
		case tar.TypeReg, tar.TypeGNUSparse:
			err = f.Copy(header.Name, archive, header.Size, header.FileInfo().Mode())
		case tar.TypeSymlink:
			err = f.Symlink(header.Name, header.Linkname)
		case tar.TypeLink:
			err = f.hardLink(header.Name, header.Linkname)
		}
		if err != nil {
			return err
		}
	}
}

func (f *Files) hardLink(name, target string) error {
	n, err := f.lookup("link", path.Clean(target), true)
	if err != nil || n.mode.IsDir() {
		return fmt.Errorf("the hard link %.200q does not lead to a file inside the archive", name)
	}
	return f.WriteFile(name, n.data, n.mode)
}

func readZip(files *Files, data []byte) (*Files, error) {
	// zip.NewReader indexes every entry at once, so they are counted first.
	if bytes.Count(data, []byte("PK\x01\x02")) > MaxEntries {
		return nil, errEntries()
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, damaged(err)
	}
	for _, entry := range archive.File {
		if err := files.addZipEntry(entry); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (f *Files) addZipEntry(entry *zip.File) error {
	if entry.Mode().IsDir() {
		return f.Mkdir(entry.Name)
	}
	content, err := entry.Open()
	if err != nil {
		return damaged(err)
	}
	defer content.Close()
	return f.Copy(entry.Name, content, int64(entry.UncompressedSize64), entry.Mode())
}

// Copy adds a file, or by its mode a link, whose content of the given size is
// read only if it fits.
func (f *Files) Copy(name string, content io.Reader, size int64, mode fs.FileMode) error {
	if err := f.Fits(name, size); err != nil {
		return err
	}
	if err := f.ram.Reserve(size); err != nil {
		return err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(content, data); err != nil {
		return fmt.Errorf("read %.200q: %w", name, err)
	}
	// Reading on to the end is what verifies a zip entry's checksum.
	if n, err := content.Read(make([]byte, 1)); n > 0 {
		return fmt.Errorf("read %.200q: it is longer than its stated size", name)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("read %.200q: %w", name, err)
	}
	if mode&fs.ModeSymlink != 0 {
		return f.Symlink(name, string(data))
	}
	return f.WriteFile(name, data, mode)
}

func damaged(err error) error {
	return fmt.Errorf("the archive is damaged: %w", err)
}
