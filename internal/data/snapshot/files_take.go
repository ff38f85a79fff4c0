package snapshot

import (
	"context"
	"io"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
)

const progressEvery = 3 * time.Second

// readFiles writes those of one claim.
func (c Cluster) readFiles(ctx context.Context, volume transfer.Volume, inUse bool, exclude transfer.Patterns, to io.Writer) error {
	progress := &transfer.Progress{Report: c.Report, What: "Reading " + volume.Name(), Every: progressEvery}
	index, err := volume.Read(ctx, io.MultiWriter(to, progress), exclude, inUse)
	if err != nil {
		return err
	}
	c.Report.Infof("Read %s: %s", volume.Name(), filesOf(index).describe())
	return nil
}
