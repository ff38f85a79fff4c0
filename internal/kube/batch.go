package kube

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// parallelReads bounds one build's concurrent requests.
const parallelReads = 8

// InParallel calls ask for each question, a few at a time, and returns the answers in the same order.
func InParallel[Q, A any](ctx context.Context, questions []Q, ask func(context.Context, Q) (A, error)) ([]A, error) {
	answers := make([]A, len(questions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, question := range questions {
		group.Go(func() (err error) {
			answers[i], err = ask(ctx, question)
			return err
		})
	}
	return answers, group.Wait()
}

// GetAll returns the objects in the order of their keys, with nil for each that does not exist.
func GetAll(ctx context.Context, client *Client, keys []Key) ([]*Object, error) {
	return InParallel(ctx, keys, client.Get)
}

// ListKeys returns the keys of the objects of a kind that match a label selector.
func ListKeys(ctx context.Context, client *Client, key Key, selector string) ([]Key, error) {
	objects, err := client.List(ctx, key, selector)
	keys := make([]Key, len(objects))
	for i := range objects {
		keys[i] = KeyOf(&objects[i])
	}
	return keys, err
}

// Put creates an object, or replaces it if it has a resource version.
func Put(ctx context.Context, client *Client, object *Object) (*Object, error) {
	if object.GetResourceVersion() == "" {
		return client.Create(ctx, KeyOf(object), object, metav1.CreateOptions{})
	}
	return client.Update(ctx, object)
}

// UID returns the UID of an object that lasts as long as its cluster, or "" if it may not be read.
func UID(ctx context.Context, client *Client, key Key) (string, error) {
	object, err := client.Get(ctx, key)
	if apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil || object == nil {
		return "", err
	}
	return string(object.GetUID()), nil
}
