package lifecycle

import (
	"fmt"

	"github.com/coder-vcluster/provisionerd/internal/kube/await"
	"github.com/coder-vcluster/provisionerd/internal/workspace/claims"
	"github.com/coder-vcluster/provisionerd/internal/workspace/record"
)

// objectionToDiscard returns why on_stop = "delete" must leave the cluster in place, or "" if it may
// delete it. found is the cluster's claims, and unread the error if they could not be read.
func objectionToDiscard(stored record.Record, found claims.Inventory, unread error) string {
	const kept = `The template now says on_stop = "delete", but this cluster was made to keep its data, so it is not deleted.`
	disposable := stored.IsDisposable()
	if !disposable && unread != nil {
		return fmt.Sprintf("%s Its claims could not be read: %v", kept, await.Explain(unread))
	}
	if against := claims.AgainstDiscard(disposable, found); len(against) > 0 {
		return fmt.Sprintf("%s It holds the claims %s. For a cluster that goes at every stop, create a new workspace.", kept, against)
	}
	return ""
}
