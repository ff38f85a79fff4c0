package helm

import (
	"fmt"
	"io/fs"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// decoder reads one instance.
type decoder struct {
	instance *eval.Instance
	// value has no marks.
	value cty.Value
	// files are the template's, with its modules.
	files     fs.FS
	documents document.Reader
	mistakes  []eval.Mistake
}

func (d *decoder) fail(path, format string, args ...any) {
	d.mistakes = append(d.mistakes, eval.Mistake{Path: path, Text: fmt.Sprintf(format, args...)})
}

// Decode returns the release of a helm_release, without its order. With mistakes it is incomplete.
func Decode(in *eval.Instance, files fs.FS, documents document.Reader) (spec.Release, []eval.Mistake) {
	d := &decoder{instance: in, files: files, documents: documents}
	d.value, _ = in.Value.UnmarkDeep()
	for name, value := range d.value.AsValueMap() {
		if _, written := in.Ranges[name]; written && !value.IsWhollyKnown() {
			d.fail(name, "The value is not known until the objects exist, but is needed to install the release.")
		}
	}
	if len(d.mistakes) > 0 {
		slices.SortFunc(d.mistakes, func(a, b eval.Mistake) int { return strings.Compare(a.Path, b.Path) })
		return spec.Release{Address: in.Address}, d.mistakes
	}
	release := spec.Release{
		Address: in.Address, ReleaseName: spec.ReleaseName{Namespace: d.text("namespace"), Name: d.text("name")},
		Source: d.source(), Values: d.values(), Timeout: time.Duration(d.count("timeout", 1)) * time.Second,
		Options: spec.ReleaseOptions{
			Wait: d.flag("wait") || d.flag("atomic"), WaitForJobs: d.flag("wait_for_jobs"), Atomic: d.flag("atomic"), CleanupOnFail: d.flag("cleanup_on_fail"),
			SkipCRDs: d.flag("skip_crds"), SkipHooks: d.flag("disable_webhooks"), SkipValidation: d.flag("disable_openapi_validation"),
			Force: d.flag("force_update"), ReuseValues: d.flag("reuse_values") && !d.flag("reset_values"), SubchartNotes: d.flag("render_subchart_notes"),
			Adopt: d.flag("upgrade_install"), TakeOwnership: d.flag("take_ownership"), MaxHistory: d.count("max_history", 0), Description: d.text("description"),
		},
	}
	if chartutil.ValidateReleaseName(release.Name) != nil {
		d.fail("name", "%q cannot name a release. Use at most 53 lower-case letters, digits and hyphens.", release.Name)
	}
	if problems := validation.IsDNS1123Label(release.Namespace); len(problems) > 0 {
		d.fail("namespace", "Kubernetes does not accept %q: %s.", release.Namespace, problems[0])
	}
	if d.flag("verify") {
		d.fail("verify", "provisionerd cannot check a chart's signature. Remove this argument, or put the verified chart into the template.")
	}
	if d.text("repository_cert_file")+d.text("repository_key_file") != "" {
		d.fail("repository_cert_file", "provisionerd sends no client certificate to a repository. Use repository_username and repository_password.")
	}
	return release, d.mistakes
}

func (d *decoder) text(name string) string { return eval.Text(d.value.GetAttr(name)) }

func (d *decoder) flag(name string) bool { return d.value.GetAttr(name).True() }

func (d *decoder) count(name string, least int64) int {
	const most = 1_000_000
	number, accuracy := d.value.GetAttr(name).AsBigFloat().Int64()
	if accuracy != big.Exact || number < least || number > most {
		d.fail(name, "Write a whole number from %d to %d.", least, most)
	}
	return int(number)
}

// elements leaves out those that are null.
func elements(list cty.Value) []cty.Value {
	if !list.IsKnown() || list.IsNull() {
		return nil
	}
	return slices.DeleteFunc(list.AsValueSlice(), cty.Value.IsNull)
}
