package std

import (
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

func TestAValueThatExpiresDuringAJobIsRenewedByTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, diags := eval.Load(t.Context(), fstest.MapFS{"main.tf": {Data: []byte(`resource "time_rotating" "r" { rotation_minutes = 1 }`)}}, nil)
		require.Empty(t, diags)
		var memory eval.Memory
		evaluate := func(job *eval.Memo) *eval.Result {
			result, diags := config.Evaluate(t.Context(), eval.Input{Types: Types(), Memo: job, Memory: memory})
			require.Empty(t, diags)
			return result
		}
		id := func(job *eval.Memo) string { return evaluate(job).Instances[0].Value.GetAttr("id").AsString() }
		memory = evaluate(&eval.Memo{}).Provisional()
		time.Sleep(50 * time.Second)
		var job eval.Memo
		require.Equal(t, "2000-01-01T00:00:00Z", id(&job))
		time.Sleep(20 * time.Second)
		require.Equal(t, "2000-01-01T00:00:00Z", id(&job))
		require.Equal(t, "2000-01-01T00:01:10Z", id(&eval.Memo{}))
	})
}
