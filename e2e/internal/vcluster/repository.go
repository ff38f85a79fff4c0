package vcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing/fstest"
)

// RepositoryHost is where templates expect vcluster's chart.
const RepositoryHost = "charts.loft.sh"

// chartFiles is a Helm chart that makes the real one's objects, as far as anything outside them can tell.
//
//go:embed chart
var chartFiles embed.FS

// Repository serves the chart in two versions, at the paths of the real repository.
func Repository() (http.Handler, error) {
	const sections = "controlPlane deploy experimental exportKubeConfig global integrations logging networking plugin plugins policies privateNodes pro rbac serviceCIDR sync telemetry "
	mux, index := http.NewServeMux(), "apiVersion: v1\nentries:\n  vcluster:\n"
	serve := func(path string, content []byte) {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	}
	for version, more := range map[string]string{"0.31.3": "external sleepMode", "0.36.1": "deletion platform sleep snapshots"} {
		archive, err := pack(version, strings.Fields(sections+more))
		if err != nil {
			return nil, err
		}
		path := "charts/vcluster-" + version + ".tgz"
		serve(path, archive)
		index += fmt.Sprintf("    - {apiVersion: v2, name: vcluster, version: %s, urls: [%s]}\n", version, path)
	}
	serve("index.yaml", []byte(index))
	return mux, nil
}

// pack returns the archive of a version, whose schema knows only the values' top-level sections.
func pack(version string, sections []string) ([]byte, error) {
	known := map[string]struct{}{}
	for _, section := range sections {
		known[section] = struct{}{}
	}
	properties, schemaErr := json.Marshal(known)
	shared, err := fs.Sub(chartFiles, "chart")
	if err := errors.Join(schemaErr, err); err != nil {
		return nil, err
	}
	own := fstest.MapFS{
		"vcluster/Chart.yaml":         {Data: []byte("apiVersion: v2\nname: vcluster\nversion: " + version)},
		"vcluster/values.schema.json": {Data: fmt.Appendf(nil, `{"additionalProperties": false, "properties": %s}`, properties)},
	}
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipper)
	err = errors.Join(files.AddFS(own), files.AddFS(shared), files.Close(), zipper.Close())
	return archive.Bytes(), err
}
