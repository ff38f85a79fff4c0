package vcluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/coder-vcluster/provisionerd/e2e/internal/kube"
)

//go:embed chart.yaml.tmpl
var chart string

// values are a release's Helm values.
type values map[string]any

// get returns the value at a dotted path, or the chart's default.
func (v values) get(path string, fallback any) any {
	if value, found, _ := unstructured.NestedFieldNoCopy(v, strings.Split(path, ".")...); found {
		return value
	}
	return fallback
}

func (v values) strings(path string) []string {
	list, _, _ := unstructured.NestedStringSlice(v, strings.Split(path, ".")...)
	return list
}

func (v values) image(path, repository, tag string) string {
	registry := v.get("controlPlane.advanced.defaultImageRegistry", v.get(path+".registry", "ghcr.io"))
	return fmt.Sprintf("%s/%s:%s", registry, v.get(path+".repository", repository), v.get(path+".tag", tag))
}

// check refuses the values that the real chart of a version does, and returns its minor version.
func (v values) check(chartVersion string) (uint, error) {
	parsed, err := version.ParseSemantic(chartVersion)
	if err != nil {
		return 0, err
	}
	minor := parsed.Minor()
	const misfit = "values don't meet the specifications of the schema(s) in the following chart(s):\nvcluster:\n- at '%s': additional properties '%s' not allowed"
	known := "controlPlane deploy experimental exportKubeConfig global integrations logging networking plugin plugins policies privateNodes pro rbac serviceCIDR sync telemetry "
	if minor < 32 {
		known += "external sleepMode"
	} else {
		known += "deletion platform sleep snapshots"
	}
	for key := range v {
		if !slices.Contains(strings.Fields(known), key) {
			return 0, fmt.Errorf(misfit, "", key)
		}
	}
	if minor >= 33 && v.get("controlPlane.distro.k3s", nil) != nil {
		return 0, fmt.Errorf(misfit, "/controlPlane/distro", "k3s")
	}
	for _, path := range strings.Fields("sync.toHost.volumeSnapshots sync.toHost.volumeSnapshotContents sync.fromHost.volumeSnapshotClasses deploy.volumeSnapshotController rbac.enableVolumeSnapshotRules") {
		if minor >= 36 && v.get(path, nil) != nil {
			return 0, fmt.Errorf("execution error at (vcluster/templates/statefulset.yaml): %s was removed in 0.36.0 and is no longer supported", path)
		}
	}
	return minor, nil
}

// render makes the release's objects, as far as anything outside them can tell.
func render(v *vCluster, text string) ([]*unstructured.Unstructured, error) {
	var given values
	if err := yaml.Unmarshal([]byte(text), &given); err != nil {
		return nil, err
	}
	minor, err := given.check(v.Spec.HelmRelease.Chart.Version)
	if err != nil {
		return nil, err
	}
	var manifest strings.Builder
	err = template.Must(template.New("chart").Funcs(template.FuncMap{
		"value": given.get,
		"image": given.image,
		"json": func(value any) (string, error) {
			data, err := json.Marshal(value)
			return string(data), err
		},
	}).Parse(chart)).Execute(&manifest, map[string]any{
		"Name": v.Name, "Namespace": v.Namespace, "Version": v.Spec.HelmRelease.Chart.Version, "Minor": minor,
		"Values": text, "Hash": fmt.Sprintf("%x", sha256.Sum256([]byte(text))),
	})
	if err != nil {
		return nil, err
	}
	return kube.Decode(manifest.String())
}

// install is helm upgrade --install, which also undoes any scaling by hand.
func (p *Provider) install(ctx context.Context, v *vCluster) error {
	release := v.Spec.HelmRelease
	if release.Chart.Version == "" {
		return errors.New("empty value of the .spec.HelmRelease.Version field")
	}
	if repo, err := url.Parse(release.Chart.Repo); err != nil || strings.HasSuffix(repo.Hostname(), ".invalid") {
		return fmt.Errorf("looks like %q is not a valid chart repository or cannot be reached: %w", release.Chart.Repo, cmp.Or(err, errors.New("no such host")))
	}
	objects, err := render(v, release.Values)
	if err != nil {
		return err
	}
	return kube.Apply(ctx, p.dynamic, "helm", objects...)
}

// uninstall removes the release and its data. In a namespace that is being
// deleted the provider skips this, and so leaks what is cluster-scoped.
func (p *Provider) uninstall(ctx context.Context, v *vCluster) error {
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, v.Namespace, metav1.GetOptions{})
	if err != nil || namespace.Status.Phase == corev1.NamespaceTerminating {
		return err
	}
	objects, err := render(v, "controlPlane: {backingStore: {etcd: {deploy: {enabled: true}}}}") // all that a release can have
	if err != nil {
		return err
	}
	errs := []error{p.client.CoreV1().PersistentVolumeClaims(v.Namespace).Delete(ctx, "data-"+v.Name+"-0", metav1.DeleteOptions{})}
	for _, object := range objects {
		errs = append(errs, kube.Resource(p.dynamic, object).Delete(ctx, object.GetName(), metav1.DeleteOptions{}))
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...)
}
