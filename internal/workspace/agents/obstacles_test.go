package agents

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestMutationIsToldFromDefaulting(t *testing.T) {
	template := &corev1.PodSpec{Containers: []corev1.Container{{Name: "dev", Image: "base"}}}
	for name, c := range map[string]struct {
		change func(*corev1.PodSpec)
		want   bool
	}{
		"scheduled":   {func(s *corev1.PodSpec) { s.NodeName = "node" }, false},
		"token mount": {func(s *corev1.PodSpec) { s.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "token"}} }, false},
		"image":       {func(s *corev1.PodSpec) { s.Containers[0].Image = "mirror/base" }, true},
		"sidecar":     {func(s *corev1.PodSpec) { s.InitContainers = []corev1.Container{{Name: "proxy"}} }, true},
		"placement":   {func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"pool": "none"} }, true},
	} {
		pod := template.DeepCopy()
		c.change(pod)
		require.Equal(t, c.want, mutated(template, pod), name)
	}
}
