package helmchart

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/source/fetch"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// helmsIndex is laid out as `helm repo index` does it. Its first chart would not parse, which shows that it is left out.
const helmsIndex = `apiVersion: v1
entries:
  demo-other:
  - {
  demo:
  - description: |
      Text

      more: text
    urls:
    - files/1.3.0-rc.1.tgz
    version: 1.3.0-rc.1
  - urls:
    - files/1.2.3.tgz
    version: 1.2.3
  - urls:
    - files/0.9.0.tgz
    version: 0.9.0
  last:
  - {
generated: "2026-01-01T00:00:00Z"
`

func TestLoadTakesATemplatesLoginAndResolvesItsVersion(t *testing.T) {
	t.Parallel()
	files := map[string][]byte{"/team/index.yaml": []byte(helmsIndex), "/v2/team/demo/tags/list": []byte(`{"tags": ["0.9.0", "1.2.3", "1.3.0-rc.1", "latest"]}`)}
	for _, version := range []string{"0.9.0", "1.2.3", "1.3.0-rc.1"} {
		archive := pack(t, version, nil)
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(archive))
		files["/team/files/"+version+".tgz"], files["/v2/team/demo/blobs/"+digest] = archive, archive
		files["/v2/team/demo/manifests/"+version] = fmt.Appendf(nil, `{"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`, chartLayer, digest, len(archive))
	}
	server := serve(t, files)
	source := spec.ChartSource{Username: "author", Password: password, CACertificates: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	load := func(source spec.ChartSource) string {
		chart, err := Repositories{Access: fetch.Access{Env: []string{"HOME=" + t.TempDir()}}}.Load(t.Context(), source, nil)
		if err != nil {
			return err.Error()
		}
		return chart.Metadata.Version
	}
	for _, scheme := range []string{"https", "oci"} {
		for version, want := range map[string]string{"": "1.2.3", "0.9.0": "0.9.0", "<1": "0.9.0", "1.2": "1.2.3", ">0.0.0-0": "1.3.0-rc.1", "^2": "^2"} {
			source.Chart = spec.Chart{Repo: strings.Replace(server.URL, "https", scheme, 1) + "/team", Name: "demo", Version: version}
			require.Regexp(t, "(^|version.* \"?)"+regexp.QuoteMeta(want)+"\"?$", load(source), "%s %q", scheme, version)
		}
	}
	source.Chart, source.URL = spec.Chart{}, server.URL+"/team/files/0.9.0.tgz"
	require.Equal(t, "0.9.0", load(source))
	source.Password = "wrong"
	require.Contains(t, load(source), "401")
}

func TestAChartOfTheTemplatesMustHoldItsDependencies(t *testing.T) {
	t.Parallel()
	_, err := LoadFiles(map[string][]byte{"Chart.yaml": []byte("{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: redis, version: 1.0.0}]}")})
	require.ErrorContains(t, err, "lacks the dependency redis; run helm dependency build")
}

func TestAChartIsFoundAsHelmFindsIt(t *testing.T) {
	t.Parallel()
	// The chart is named demo, and lies at another path.
	archive := pack(t, "3.0.0+build7", nil)
	layer := fmt.Sprintf("sha256:%x", sha256.Sum256(archive))
	manifest := fmt.Appendf(nil, `{"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`, chartLayer, layer, len(archive))
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(manifest))
	server := serve(t, map[string][]byte{
		"/team/index.yaml": []byte("apiVersion: v1\nentries: {demo: [{apiVersion: v2, name: demo, version: 3.0.0+build7, urls: [demo.tgz]}]}"), "/team/demo.tgz": archive,
		"/v2/team/other/manifests/3.0.0": manifest, "/v2/team/other/blobs/" + layer: archive,
		"/v2/team/other/manifests/3.0.0_build7": manifest, "/v2/team/other/manifests/" + digest: manifest,
	})
	for _, c := range []struct{ version, digest, refusal string }{{"3.0.0", "", ""}, {"3.0.0+build7", "", ""}, {"", digest, ""}, {"2.0.0", digest, "3.0.0+build7"}} {
		source := spec.ChartSource{Digest: c.digest, Chart: spec.Chart{Repo: strings.Replace(server.URL, "https", "oci", 1) + "/team", Name: "other", Version: c.version}}
		if chart, err := loggedIn(t, server, "NETRC", netrc).Load(t.Context(), source, nil); c.refusal != "" {
			require.ErrorContains(t, err, c.refusal)
		} else {
			require.NoError(t, err, c)
			require.Equal(t, "demo", chart.Name())
		}
	}
	chart, err := loggedIn(t, server, "NETRC", netrc).Load(t.Context(), spec.ChartSource{Chart: spec.Chart{Repo: server.URL + "/team", Name: "demo", Version: "3.0.0"}}, nil)
	require.NoError(t, err)
	require.Equal(t, "3.0.0+build7", chart.Metadata.Version)
}
