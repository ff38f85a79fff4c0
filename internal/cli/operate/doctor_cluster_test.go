package operate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

func TestWhichStorageWillDo(t *testing.T) {
	// A * marks a default class. Of two, Kubernetes takes the newer, which here is the later.
	for _, c := range []struct{ classes, chosen, want string }{
		{"", "", "fail: there is no StorageClass"},
		{"gp2", "", "ok: new volumes get the only StorageClass, gp2"},
		{"gp2 gp3", "", "fail: none of the StorageClasses is the default"},
		{"gp2 gp3", "gp3", "ok: new volumes get the StorageClass gp3, which --storage-class names"},
		{"gp2* gp3", "gp4", "fail: there is no StorageClass gp4"},
		{"a* c* b", "", "ok: the default StorageClass is c"},
	} {
		var classes []*storagev1.StorageClass
		for i, name := range strings.Fields(c.classes) {
			class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: strings.TrimSuffix(name, "*"), CreationTimestamp: metav1.Unix(int64(i), 0)}}
			if class.Name != name {
				class.Annotations = map[string]string{kube.DefaultClassAnnotation: "true"}
			}
			classes = append(classes, class)
		}
		got := assessStorage(classes, c.chosen)
		require.Equal(t, c.want, string(got.Status)+": "+got.Detail)
	}
}
