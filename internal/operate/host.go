package operate

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// parallelRequests is how many requests a command has in flight to one server.
const parallelRequests = 16

// Reach returns a client of the management cluster, or says at once why it does
// not answer: a person should not sit through the retries that a build makes.
func Reach(ctx context.Context, config *rest.Config) (*kube.Client, error) {
	host, err := kube.New(config)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := host.Ready(ctx); err != nil && !apierrors.IsForbidden(err) {
		host.Close()
		return nil, fmt.Errorf("cannot use Kubernetes at %s: %w. Check --kubeconfig and --kube-context", config.Host, err)
	}
	return host, nil
}
