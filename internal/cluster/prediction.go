package cluster

import (
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/once"
	"github.com/coder-vcluster/provisionerd/internal/report"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// DryStart is a start that only reads. It may change its own copy of the record, as the real one would.
type DryStart struct {
	*Start
	// Discarded says that the cluster is to be taken as gone, since the stop before this start deletes it.
	Discarded bool
	// Renders is shared by many workspaces.
	Renders *Renders
}

// Renders keeps the objects that charts were rendered to. Callers must not change them.
type Renders = once.Cache[RenderKey, []*kube.Object]

// RenderKey is all that a chart's objects depend on.
type RenderKey struct {
	Chart                     spec.Chart
	Values, Host, HostVersion string
}

// Prediction is what a start would do to a cluster, and what it would find there.
type Prediction struct {
	Changes []report.Change
	// Claims are those that the cluster would have, unless ClaimsUnknown is set.
	Claims        claims.Inventory
	ClaimsUnknown bool
	// Connection is nil unless the cluster's own API server can be read. The caller closes it.
	Connection *Connection
}
