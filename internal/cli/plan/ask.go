package plan

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/retry"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

// limitWindow is the time over which Coder counts requests.
const limitWindow = time.Minute

// ask sends one request to Coder. Coder allows a user 512 requests a minute to each path. The paths of a workspace hold
// its ids, so a plan stays far below that at any size. Where the limit is lower, or used up by others, ask waits it out.
func ask[Q, A any](ctx context.Context, what string, question Q, send func(context.Context, Q) (A, error)) (A, error) {
	for began, pause := time.Now(), retry.New(100*time.Millisecond, limitWindow/4); ; {
		answer, err := send(ctx, question)
		if err == nil {
			return answer, nil
		}
		if !hasStatus(err, http.StatusTooManyRequests) || time.Since(began) > 2*limitWindow || !pause.Wait(ctx) {
			return answer, &readError{what, err}
		}
	}
}

// readError is a request to Coder that failed.
type readError struct {
	what string
	err  error
}

func (e *readError) Error() string {
	return "cannot read " + e.what + " from Coder: " + client.Describe(e.err)
}

func (e *readError) Unwrap() error { return e.err }

func hasStatus(err error, codes ...int) bool {
	answer, ok := errors.AsType[*codersdk.Error](err)
	return ok && slices.Contains(codes, answer.StatusCode())
}
