package engine_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// host is a management cluster that can only be read. It has the vcluster provider's kind, and no Cluster API.
type host struct {
	objects []*kube.Object
	// forbidden is part of the paths that may not be read.
	forbidden string
}

var hostKinds = map[string][]string{
	"/apis/storage.k8s.io/v1":    {"StorageClass"},
	"/api/v1":                    {"Namespace", "Secret", "ConfigMap", "Service", "PersistentVolumeClaim", "ResourceQuota", "LimitRange"},
	"/apis/apps/v1":              {"StatefulSet"},
	"/apis/networking.k8s.io/v1": {"NetworkPolicy"},
	"/apis/infrastructure.cluster.x-k8s.io/v1alpha1": {"VCluster"},
}

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

// serve returns the path of a kubeconfig.
func (h *host) serve(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method, r.URL.Path)
		status, body := h.answer(r.URL.Path)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		assert.NoError(t, json.NewEncoder(w).Encode(body))
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	config := `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}`
	require.NoError(t, os.WriteFile(file, fmt.Appendf([]byte("---\n"), config, server.URL), 0o600))
	return file
}

func (h *host) answer(url string) (status int, body any) {
	refusal := func(code int32, reason metav1.StatusReason, message string) (int, any) {
		return int(code), metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}
	}
	if url == "/version" {
		return http.StatusOK, map[string]string{"gitVersion": "v1.33.0"}
	}
	if kinds, ok := hostKinds[url]; ok {
		var list metav1.APIResourceList
		for _, kind := range kinds {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: resourceOf(kind), Kind: kind, Namespaced: kind != "Namespace"})
		}
		return http.StatusOK, list
	}
	if h.forbidden != "" && strings.Contains(url, "/"+h.forbidden) {
		return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, `User "reader" cannot get `+h.forbidden)
	}
	items := []*kube.Object{}
	for _, object := range h.objects {
		collection := path.Join("/", object.GetNamespace(), resourceOf(object.GetKind()))
		if strings.HasSuffix(url, collection+"/"+object.GetName()) {
			return http.StatusOK, object
		}
		if strings.HasSuffix(url, collection) {
			items = append(items, object)
		}
	}
	if last := path.Base(url); last == "secrets" || last == "persistentvolumeclaims" || last == "namespaces" || last == resourceOf("StorageClass") {
		return http.StatusOK, map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	}
	return refusal(http.StatusNotFound, metav1.StatusReasonNotFound, "not found")
}

// chartRepository serves a chart whose StatefulSet takes its class from the value "class", and which refuses the value "wrong".
func chartRepository(t *testing.T, version string) (url string, downloads *atomic.Int64) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipper)
	require.NoError(t, errors.Join(files.AddFS(fstest.MapFS{
		"vcluster/Chart.yaml": {Data: []byte("apiVersion: v2\nname: vcluster\nversion: " + version)},
		"vcluster/templates/set.yaml": {Data: []byte(`{{ if .Values.wrong }}{{ fail "the value wrong is not allowed" }}{{ end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: workspace}
spec:
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: {{ .Values.class | default "null" }} }}]`)},
	}), files.Close(), zipper.Close()))
	downloads = &atomic.Int64{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			fmt.Fprintf(w, "apiVersion: v1\nentries:\n  vcluster: [{apiVersion: v2, name: vcluster, version: %s, urls: [chart.tgz]}]", version)
			return
		}
		downloads.Add(1)
		_, _ = w.Write(archive.Bytes())
	}))
	t.Cleanup(server.Close)
	return server.URL, downloads
}
