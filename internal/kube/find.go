package kube

import "context"

// Find returns those objects of a cluster-scoped kind that keep accepts. It serves a kind that is
// too numerous to hold in memory, and that no selector can narrow.
func Find[T any](ctx context.Context, c *Client, kind Kind, keep func(*T) bool) (found []*T, _ error) {
	err := each(ctx, c, kind.GroupVersionKind(), func(object *T) {
		if keep(object) {
			found = append(found, object)
		}
	})
	return found, err
}
