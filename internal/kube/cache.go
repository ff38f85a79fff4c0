package kube

import "context"

type cacheKey struct{}

// FromCache returns a context under which lists, and the first list of a watch, come from the API server's cache as it is.
// They may lack the latest writes. A list that has them all takes up to a second in a vcluster (0.36), whose
// database tells the cache only once a second that nothing else has changed.
func FromCache(ctx context.Context) context.Context { return context.WithValue(ctx, cacheKey{}, true) }

func listVersion(ctx context.Context) string {
	if ctx.Value(cacheKey{}) != nil {
		return "0"
	}
	return ""
}
