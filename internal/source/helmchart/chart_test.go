package helmchart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// pack returns the archive of a chart named "demo".
func pack(t *testing.T, version string, files map[string]string) []byte {
	tree := fstest.MapFS{"demo/Chart.yaml": {Data: []byte("{apiVersion: v2, name: demo, version: " + version + "}")}}
	for name, content := range files {
		tree["demo/"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	require.NoError(t, errors.Join(writer.AddFS(tree), writer.Close(), zipper.Close()))
	return archive.Bytes()
}
