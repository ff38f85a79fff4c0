package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/transfer"
)

const progressEvery = 3 * time.Second

// readFiles checks the stream as a restore would, so that a bad one fails now and not when it is needed.
func (c Cluster) readFiles(ctx context.Context, volume transfer.Volume, inUse bool, _ []string, to io.Writer) error {
	stream, feed := io.Pipe()
	var found files
	scanned := make(chan error, 1)
	go func() {
		var err error
		if found, err = scan(stream); err != nil {
			err = fmt.Errorf("the files of %s did not arrive whole: %w", volume.Name(), err)
		}
		stream.CloseWithError(err)
		scanned <- err
	}()
	progress := &transfer.Progress{Report: c.Report, What: "Reading " + volume.Name(), Every: progressEvery}
	remarks, err := volume.Read(ctx, io.MultiWriter(to, feed, progress), transfer.TarGzip, inUse)
	feed.Close()
	if err := cmp.Or(err, <-scanned); err != nil {
		return err
	}
	if remarks != "" {
		c.Report.Warnf("While %s was read:\n%s", volume.Name(), remarks)
	}
	c.Report.Infof("Read %s: %s", volume.Name(), found.describe())
	return nil
}
