package vcluster

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Helm is the real helm program, which the real provider runs too.
type Helm struct {
	Path string
	// Env leads it to the management cluster and to the chart's repository.
	Env []string
}

func (h Helm) run(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, h.Path, args...)
	cmd.Env, cmd.Stdin = h.Env, strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("error executing helm %s: %s", args[0], output)
	}
	return string(output), nil
}

// install also undoes any scaling by hand.
func (p *Provider) install(ctx context.Context, v *vCluster) error {
	chart := v.Spec.HelmRelease.Chart
	if chart.Version == "" {
		return errors.New("empty value of the .spec.HelmRelease.Version field")
	}
	args := []string{"upgrade", v.Name, "vcluster", "--install", "--namespace", v.Namespace, "--repo", chart.Repo, "--version", chart.Version, "--values", "-",
		// The check would download the API server's whole schema at every run.
		"--disable-openapi-validation"}
	_, err := p.helm.run(ctx, v.Spec.HelmRelease.Values, append(args, p.likeHelm3...)...)
	return err
}

// uninstall removes the release and its data. In a namespace that is being
// deleted the provider skips this, and so leaks what is cluster-scoped.
func (p *Provider) uninstall(ctx context.Context, v *vCluster) error {
	namespace, err := p.client.CoreV1().Namespaces().Get(ctx, v.Namespace, metav1.GetOptions{})
	if err != nil || namespace.Status.Phase == corev1.NamespaceTerminating {
		return err
	}
	if _, err := p.helm.run(ctx, "", "uninstall", v.Name, "--namespace", v.Namespace, "--ignore-not-found"); err != nil {
		return err
	}
	if err := p.client.CoreV1().PersistentVolumeClaims(v.Namespace).Delete(ctx, "data-"+v.Name+"-0", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
