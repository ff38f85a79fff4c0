package daemon

import (
	"context"
	"fmt"

	"github.com/coder/coder/v2/codersdk/drpcsdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/coder/coder/v2/provisionersdk"
	sdkproto "github.com/coder/coder/v2/provisionersdk/proto"
	protobuf "google.golang.org/protobuf/proto"
)

// DownloadFile fetches the modules that Coder stored at import.
func (r *reporter) DownloadFile(ctx context.Context, request *proto.FileRequest) (content []byte, err error) {
	err = r.link.persist(ctx, func(ctx context.Context, c connection) error {
		stream, err := c.DownloadFile(ctx, request)
		if err != nil {
			return err
		}
		defer stream.Close()
		file, err := provisionersdk.HandleReceivingDataUpload(stream)
		if err != nil {
			return err
		}
		content, err = file.Complete()
		return err
	})
	return content, err
}

// detachModules makes an import's result fit into one message: it uploads the
// modules in pieces and leaves their hash in their place.
func (r *reporter) detachModules(ctx context.Context, job *proto.CompletedJob) error {
	result := job.GetTemplateImport()
	if len(result.GetModuleFiles()) == 0 || protobuf.Size(job) <= drpcsdk.MaxMessageSize-frameOverhead {
		return nil
	}
	header, pieces := sdkproto.BytesToDataUpload(sdkproto.DataUploadType_UPLOAD_TYPE_MODULE_FILES, result.GetModuleFiles())
	messages := []*sdkproto.FileUpload{{Type: &sdkproto.FileUpload_DataUpload{DataUpload: header}}}
	for _, piece := range pieces {
		messages = append(messages, &sdkproto.FileUpload{Type: &sdkproto.FileUpload_ChunkPiece{ChunkPiece: piece}})
	}
	err := r.link.persist(ctx, func(ctx context.Context, c connection) error {
		stream, err := c.UploadFile(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		for _, message := range messages {
			if stream.Send(message) != nil {
				break // The reason comes with the answer.
			}
		}
		_, err = stream.CloseAndRecv()
		return err
	})
	if err != nil {
		return fmt.Errorf("upload the template's modules: %w", err)
	}
	result.ModuleFiles, result.ModuleFilesHash = nil, header.GetDataHash()
	return nil
}

// frameOverhead leaves room for dRPC's own headers.
const frameOverhead = 4 << 10
