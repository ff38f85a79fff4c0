package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coder-vcluster/provisionerd/internal/cluster/fleet"
	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// parallelRequests is how many requests a command has in flight to one server.
const parallelRequests = 16

// Scope is everywhere that workspaces may be.
type Scope struct {
	Fleet           fleet.Fleet
	GivenNamespaces []string
}

// reach returns a client of a management cluster and its address, or says at once why it
// does not answer: a person should not sit through the retries that a build makes.
func reach(ctx context.Context, host *fleet.Host) (*kube.Client, string, error) {
	config, err := host.Config()
	if err != nil {
		return nil, "", err
	}
	client, err := kube.New(config)
	if err != nil {
		return nil, "", fmt.Errorf("use the kubeconfig: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := client.Ready(ctx); err != nil && !apierrors.IsForbidden(err) {
		client.Close()
		return nil, "", fmt.Errorf("cannot use Kubernetes at %s: %w. Check its kubeconfig and context", config.Host, err)
	}
	return client, config.Host, nil
}

// gather asks every management cluster at once. It returns what it got, also with an error.
func gather[T any](fleet fleet.Fleet, ask func(name string) ([]T, error)) ([]T, error) {
	type answer struct {
		found []T
		err   error
	}
	var all []T
	var errs []error
	for _, a := range mapParallel(fleet.InUse(), func(name string) answer {
		found, err := ask(name)
		if err != nil && name != "" {
			err = fmt.Errorf("management cluster %s: %w", name, err)
		}
		return answer{found, err}
	}) {
		all, errs = slices.Concat(all, a.found), append(errs, a.err)
	}
	return all, errors.Join(errs...)
}

func mapParallel[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, one := range all {
		group.Go(func() error {
			converted[i] = convert(one)
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.
	return converted
}
