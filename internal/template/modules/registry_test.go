package modules_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/modules"
)

func TestTheNewestAllowedVersionIsChosen(t *testing.T) {
	w := newWeb(t)
	source := w.publish(t, "app", tree{"main.tf": "app"}, "1.2.0", "1.10.1", "1.2.7", "2.0.0", "3.0.0-beta.1", "junk")
	for constraint, want := range map[string]string{
		"": "2.0.0", "1.2.0": "1.2.0", "~> 1.2.0": "1.2.7", "~> 1.2": "1.10.1", ">= 1.0, < 2, != 1.10.1": "1.2.7", "3.0.0-beta.1": "3.0.0-beta.1",
	} {
		j := w.job(t, nil, nil, modules.Options{})
		require.Equal(t, "app", j.main("app", source, constraint))
		require.Equal(t, want, j.Modules()[0].GetVersion(), constraint)
		require.Equal(t, []string{"Downloading " + source + " " + want + " for app"}, j.log)
		seen := w.seen()
		require.Equal(t, "/api/acme/app/coder/"+want+"/download", seen[len(seen)-2].URL.Path)
	}
}

func TestLocationsThatRegistriesGive(t *testing.T) {
	w := newWeb(t)
	pkg := tree{"repo-1a2b/main.tf": "top", "repo-1a2b/sub/main.tf": "sub"}.tar(t)
	w.serve("/pkg", pkg)
	source := w.list("app", "1.0.0", "2.0.0", "3.0.0")
	w.refer("/api/acme/app/coder/1.0.0/download", "/pkg//*?archive=tar")
	w.serve("/api/acme/app/coder/2.0.0/download", []byte(`{"location": "https://example.com/pkg//repo-1a2b"}`))
	w.refer("/api/acme/app/coder/3.0.0/download", "https://example.com/vanity")
	w.refer("/vanity", fmt.Sprintf("https://example.com/pkg//*?checksum=sha256:%x", sha256.Sum256(pkg)))

	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		j := w.job(t, nil, nil, modules.Options{})
		require.Equal(t, "top", j.main("top", source, version))
		require.Equal(t, "sub", j.main("sub", source+"//sub", version))
	}
}

func TestATokenGoesToItsRegistryAlone(t *testing.T) {
	w := newWeb(t)
	source := w.publish(t, "app", tree{"main.tf": "app"}, "1.0.0")
	w.Handle("/api/acme/app/coder/1.0.0/download", http.RedirectHandler("https://mirror.my-registry.example.com/moved", http.StatusFound))
	w.refer("/moved", "https://files.example.com/app.tar")
	j := w.job(t, nil, nil, modules.Options{Environ: []string{"TF_TOKEN_my__registry_example_com=right", "TF_TOKEN_example_com=wrong"}})
	j.main("app", source, "")

	sent := map[string]string{}
	for _, r := range w.seen() {
		sent[r.Host+r.URL.Path] = r.Header.Get("Authorization")
	}
	require.Equal(t, map[string]string{
		"my-registry.example.com/.well-known/terraform.json":        "Bearer right",
		"my-registry.example.com/api/acme/app/coder/versions":       "Bearer right",
		"my-registry.example.com/api/acme/app/coder/1.0.0/download": "Bearer right",
		"mirror.my-registry.example.com/moved":                      "",
		"files.example.com/app.tar":                                 "",
	}, sent)
}

func TestConcurrentCallsAskOnce(t *testing.T) {
	w := newWeb(t)
	source := w.publish(t, "app", tree{"main.tf": "app"}, "1.0.0")
	j := w.job(t, nil, nil, modules.Options{})
	var calls errgroup.Group
	for i := range 8 {
		calls.Go(func() error {
			_, err := j.resolve(fmt.Sprint("app", i), source, "")
			return err
		})
	}
	require.NoError(t, calls.Wait())
	require.Len(t, j.Modules(), 8)
	require.Len(t, w.seen(), 4)
}

func TestAPassingFailureIsRetried(t *testing.T) {
	w := newWeb(t)
	pkg := tree{"main.tf": "app"}.tar(t)
	var asked atomic.Int32
	w.HandleFunc("/app.tar", func(rw http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			rw.WriteHeader(http.StatusBadGateway)
		}
		_, _ = rw.Write(pkg)
	})
	require.Equal(t, "app", w.job(t, nil, nil, modules.Options{}).main("app", "https://example.com/app.tar", ""))
}

func TestFailuresNameTheCauseAndNoSecret(t *testing.T) {
	w := newWeb(t)
	app := w.publish(t, "app", tree{"main.tf": ""}, "1.0.0")
	escape := w.publish(t, "escape", tree{"../main.tf": ""}, "1.0.0")
	onDisk := w.list("disk", "1.0.0")
	w.refer("/api/acme/disk/coder/1.0.0/download", "file://"+t.TempDir())
	w.refer("/loop", "/loop")
	w.HandleFunc("/api/acme/private/", func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusUnauthorized) })

	for _, tc := range []struct{ source, version, want string }{
		{app, "~> 2.0", `no version matches "~> 2.0"; the newest is 1.0.0`},
		{app, "latest", "not a version constraint"},
		{app + "//absent", "", `no folder "absent"`},
		{"my-registry.example.com/acme/absent/coder", "", "has no such module"},
		{"my-registry.example.com/acme/private/coder", "", "set TF_TOKEN_my__registry_example_com"},
		{"example.com/acme/app/coder", "", "example.com is not a module registry"},
		{escape, "", "leads outside"},
		{onDisk, "", "cannot name a file"},
		{t.TempDir(), "", "cannot name a file"},
		{"git::file://" + t.TempDir(), "", "cannot name a file"},
		{"https://example.com/app.tar//../up", "", "leads outside the module's package"},
		{"https://example.com/app.tar?checksum=sha256:" + strings.Repeat("0", 64), "", "its checksum is"},
		{"https://me:hunter2@example.com/absent.zip?key=hunter2", "", "404 Not Found"},
		{"https://me:hunter2%@example.com/app.tar", "", "malformed"},
		{"https://example.com/loop", "", "more than 5 times"},
		{"s3::https://example.com/app.zip", "", "s3:: sources are not supported"},
		{"modules/app", "", "starts with ./"},
		{"./app", "1.0.0", "only a registry module takes a version"},
		{"./absent", "", "there is no folder absent"},
		{"../app", "", "leads outside the template"},
	} {
		j := w.job(t, nil, nil, modules.Options{})
		_, err := j.resolve("app", tc.source, tc.version)
		require.ErrorContains(t, err, tc.want, tc.source)
		require.NotContains(t, fmt.Sprint(err, j.log), "hunter2")
	}
}

func TestADownloadIsBounded(t *testing.T) {
	w := newWeb(t)
	started := make(chan struct{}, 2)
	w.HandleFunc("/silent.zip", func(_ http.ResponseWriter, r *http.Request) {
		started <- struct{}{}
		<-r.Context().Done()
	})
	w.HandleFunc("/endless.zip", func(rw http.ResponseWriter, _ *http.Request) {
		chunk := make([]byte, 1<<20)
		for err := error(nil); err == nil; {
			_, err = rw.Write(chunk)
		}
	})

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-started
		cancel()
	}()
	_, err := w.job(t, nil, nil, modules.Options{}).Resolve(ctx, eval.ModuleCall{Key: "a", Source: "https://example.com/silent.zip"})
	require.ErrorIs(t, err, context.Canceled)

	_, err = w.job(t, nil, nil, modules.Options{Timeout: time.Millisecond}).resolve("a", "https://example.com/silent.zip", "")
	require.ErrorContains(t, err, "took longer than 1ms")

	_, err = w.job(t, nil, nil, modules.Options{}).resolve("a", "https://example.com/endless.zip", "")
	require.ErrorIs(t, err, archive.ErrLimit)
}
