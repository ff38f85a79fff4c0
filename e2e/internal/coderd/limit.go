package coderd

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/coder/coder/v2/codersdk"
)

const requestsPerMinute = 512

// limiter counts as Coder does: by user and by the URL's path, with the ids in it and without the query.
type limiter struct {
	mu     sync.Mutex
	recent map[string][]time.Time
}

// admit answers a request that is over the limit. Only an owner may ask to bypass it.
func (l *limiter) admit(w http.ResponseWriter, r *http.Request, owner bool) bool {
	if bypass, _ := strconv.ParseBool(r.Header.Get(codersdk.BypassRatelimitHeader)); bypass {
		if !owner {
			http.Error(w, fmt.Sprintf("%q provided but user is not owner", codersdk.BypassRatelimitHeader), http.StatusPreconditionRequired)
		}
		return owner
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil {
		l.recent = map[string][]time.Time{}
	}
	key := r.Header.Get(codersdk.SessionTokenHeader) + r.URL.Path
	l.recent[key] = slices.DeleteFunc(l.recent[key], func(at time.Time) bool { return time.Since(at) > time.Minute })
	if len(l.recent[key]) >= requestsPerMinute {
		w.Header().Set("Retry-After", "60")
		refuse(w, http.StatusTooManyRequests, fmt.Sprintf("You've been rate limited for sending more than %d requests in 1m0s.", requestsPerMinute))
		return false
	}
	l.recent[key] = append(l.recent[key], time.Now())
	return true
}
