package spec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesTellWhereTheClustersObjectsAreKept(t *testing.T) {
	t.Parallel()
	// The store's name is recorded, and the owner's claims are the ones that must not be lost.
	for backingStore, want := range map[string]struct{ store, owner string }{
		"{}":                                      {"database.embedded", "workspace"},
		"{etcd: {deploy: {enabled: false}}}":      {"database.embedded", "workspace"},
		"{etcd: {embedded: {enabled: true}}}":     {"etcd.embedded", "workspace"},
		"{etcd: {deploy: {enabled: true}}}":       {"etcd.deploy", "workspace-etcd"},
		"{etcd: {external: {enabled: true}}}":     {"etcd.external", ""},
		"{database: {external: {enabled: true}}}": {"database.external", ""},

		"{etcd: {deploy: {enabled: true, statefulSet: {enabled: false}}}}": {"etcd.deploy", ""},
	} {
		values, err := ParseValues("controlPlane: {backingStore: " + backingStore + "}")
		require.NoError(t, err)
		require.Equal(t, want.store, values.Store(), backingStore)
		require.Equal(t, want.owner, values.StoreOwner(), backingStore)

		values.ScaleToZero()
		require.Equal(t, want.owner, values.StoreOwner(), "asleep: "+backingStore)
	}
}
