package spares

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

// shelf is where spares get their namespaces.
type shelf interface {
	List(context.Context) ([]Spare, error)
	// create makes the empty namespace of a spare, and says whether it was this call that did.
	create(ctx context.Context, id string) (bool, error)
	// withdraw deletes such a namespace again.
	withdraw(ctx context.Context, id string) error
}

// limits says how many spares there may be.
type limits struct {
	// inPool picks the spares that count against wanted. All spares count against total.
	inPool        func(Spare) bool
	wanted, total int
}

// lacking returns how many spares the pool lacks, and how many more the management cluster may have.
func (l limits) lacking(all []Spare) (missing, room int) {
	missing = l.wanted
	for _, spare := range all {
		if l.inPool(spare) {
			missing--
		}
	}
	return missing, l.total - len(all)
}

// reserve makes the namespace of one more spare, and returns its id, or "" if the limits allow none.
//
// Nothing locks the spares, so a fill counts them again after it has made its namespace, and withdraws
// that if there are too many. The last of several fills sees all the others, so no excess outlasts them.
// To make that rare, fills that see the same spares try the same name, which only one of them gets.
func reserve(ctx context.Context, on shelf, l limits, now func() time.Time) (string, error) {
	var tried []string
	for backoff := kube.Backoff(); ; {
		all, err := on.List(ctx)
		if missing, room := l.lacking(all); err != nil || min(missing, room) <= 0 {
			return "", err
		}
		id := nextID(all, now(), tried)
		tried = append(tried, id)
		if made, err := on.create(ctx, id); err != nil {
			return "", err
		} else if !made {
			continue
		}
		if all, err = on.List(ctx); err != nil {
			return "", err
		}
		if missing, room := l.lacking(all); min(missing, room) >= 0 {
			return id, nil
		}
		if err := on.withdraw(ctx, id); err != nil {
			return "", err
		}
		// Two fills may each have given way to the other.
		if err := kube.Pause(ctx, rand.N(backoff())); err != nil {
			return "", err
		}
	}
}

// nextID returns an id that has not been tried. The time keeps the name of a deleted workspace's namespace from coming back.
func nextID(all []Spare, now time.Time, tried []string) string {
	var seen []string
	for _, spare := range all {
		seen = append(seen, spare.ID)
	}
	slices.Sort(seen)
	for number := 0; ; number++ {
		if id := uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%s %d %d", seen, now.Unix()/60, number)).String(); !slices.Contains(tried, id) {
			return id
		}
	}
}
