package modules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/archive"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/modules"
)

func TestAnImportedVersionBuildsWithTheRegistryDown(t *testing.T) {
	up, down := newWeb(t), newWeb(t)
	outer := up.publish(t, "outer", tree{"a/main.tf": "a", "b/main.tf": "-> ../shared.tf", "shared.tf": "b"}, "1.0.0")
	inner := up.publish(t, "inner", tree{"main.tf": "inner"}, "2.1.0")
	template := tree{"local/main.tf": "local"}
	install := func(j *job) {
		require.Equal(t, "local", j.main("local", "./local", ""))
		require.Equal(t, "a", j.main("outer", outer+"//a", ">= 1.0"))
		require.Equal(t, "inner", j.main("outer.inner", inner, ""))
		dir, err := j.Resolve(t.Context(), eval.ModuleCall{Key: "outer.b", Source: "../b", ParentDir: ".terraform/modules/outer/a"})
		require.NoError(t, err)
		content, err := j.files.ReadFile(dir + "/main.tf")
		require.NoError(t, err)
		require.Equal(t, "b", string(content))
	}

	imported := up.job(t, template, nil, modules.Options{})
	install(imported)
	kept, err := archive.Read(imported.archive())
	require.NoError(t, err)
	manifest, err := kept.ReadFile(".terraform/modules/modules.json")
	require.NoError(t, err)
	require.JSONEq(t, `{"Modules": [
		{"Key": "", "Source": "", "Dir": "."},
		{"Key": "local", "Source": "./local", "Dir": "local"},
		{"Key": "outer", "Source": "`+outer+`//a", "Version": "1.0.0", "Dir": ".terraform/modules/outer/a"},
		{"Key": "outer.b", "Source": "../b", "Dir": ".terraform/modules/outer/b"},
		{"Key": "outer.inner", "Source": "`+inner+`", "Version": "2.1.0", "Dir": ".terraform/modules/outer.inner"}
	]}`, string(manifest))

	built := down.job(t, template, imported.archive(), modules.Options{})
	install(built)
	require.Empty(t, down.seen())
	require.Equal(t, imported.archive(), built.archive())
}

func TestWhatWasKeptIsUsedOnlyIfItAnswersTheCall(t *testing.T) {
	w := newWeb(t)
	source := w.publish(t, "app", tree{"main.tf": "downloaded"}, "1.0.0", "2.0.0")
	other := w.publish(t, "other", tree{"main.tf": "other"}, "1.0.0")
	keptAt := func(dir string) []byte {
		return tree{
			".terraform/modules/app/main.tf":  "kept",
			".terraform/modules/modules.json": `{"Modules": [{"Key": "app", "Source": "` + source + `", "Version": "1.0.0", "Dir": "` + dir + `"}]}`,
		}.tar(t)
	}
	for name, tc := range map[string]struct{ dir, source, constraint, want, version string }{
		"the same call":    {".terraform/modules/app", source, "", "kept", "1.0.0"},
		"another version":  {".terraform/modules/app", source, "2.0.0", "downloaded", "2.0.0"},
		"another source":   {".terraform/modules/app", other, "", "other", "1.0.0"},
		"files left out":   {".terraform/modules/app/gone", source, "", "downloaded", "1.0.0"},
		"a folder outside": {".", source, "", "downloaded", "1.0.0"},
	} {
		j := w.job(t, tree{"main.tf": "root"}, keptAt(tc.dir), modules.Options{})
		require.Equal(t, tc.want, j.main("app", tc.source, tc.constraint), name)
		require.Equal(t, tc.version, j.Modules()[0].GetVersion(), name)
	}
}

func TestLocalModulesNeedNoArchive(t *testing.T) {
	j := newWeb(t).job(t, tree{"sub/app/main.tf": "app"}, nil, modules.Options{})
	require.Equal(t, "app", j.main("app", `.\sub\app`, ""))
	require.Nil(t, j.archive())
}

func TestAPackageCannotReachTheTemplate(t *testing.T) {
	w := newWeb(t)
	source := w.publish(t, "app", tree{"main.tf": "", "up": "-> ../../../private"}, "1.0.0")
	j := w.job(t, tree{"private/main.tf": "secret"}, nil, modules.Options{})
	dir, err := j.resolve("app", source, "")
	require.NoError(t, err)

	for _, local := range []string{"../../../private", "./up"} {
		_, err = j.Resolve(t.Context(), eval.ModuleCall{Key: "app.inner", Source: local, ParentDir: dir})
		require.ErrorContains(t, err, "leads outside", local)
	}
	require.NotContains(t, string(j.archive()), "secret")
}

func TestPackagesAreCutToWhatCoderKeeps(t *testing.T) {
	w := newWeb(t)
	large := strings.Repeat("x", 11<<20)
	source := w.publish(t, "app", tree{"sub/main.tf": "app", "script.sh": "needed", "a.png": large, "b.png": large}, "1.0.0")

	j := w.job(t, nil, nil, modules.Options{})
	j.main("app", source+"//sub", "")
	_, err := j.files.ReadFile(".terraform/modules/app/script.sh")
	require.NoError(t, err)
	kept := j.archive()
	require.Less(t, len(kept), 1<<20)
	require.Contains(t, string(kept), "needed")
	require.Contains(t, j.log[len(j.log)-1], "module app keeps of its package only")

	_, err = j.resolve("whole", source, "")
	require.NoError(t, err)
	_, err = j.Archive()
	require.ErrorIs(t, err, archive.ErrLimit)
	require.ErrorContains(t, err, "the largest is whole with 22.0 MiB")
}
