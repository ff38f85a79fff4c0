package transfer

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/kube"
)

func TestAScriptsInputEndsOnlyWhenAllOfItsOutputHasArrived(t *testing.T) {
	t.Parallel()
	var got bytes.Buffer
	r := newReceipt(&got)
	for _, b := range []byte("the files" + r.mark) {
		select {
		case <-r.arrived:
			require.Fail(t, "the script could end before its output has arrived")
		default:
		}
		_, err := r.Write([]byte{b})
		require.NoError(t, err)
	}
	_, err := r.Read(nil)
	require.ErrorIs(t, err, io.EOF)
	require.Equal(t, "the files", got.String())
}

func TestOutputThatIsCutOffIsAnErrorThoughTheScriptSucceeds(t *testing.T) {
	t.Parallel()
	for _, with := range []tools{gnu, busyBox} {
		d := newDisk(t, with)
		d.sh("echo a >a; echo b >b")
		volume := d.volume()
		volume.exec = func(_ context.Context, command kube.Command) error {
			var whole bytes.Buffer
			client := command.Stdout
			command.Stdin, command.Stdout = nil, &whole
			err := d.exec(owner{}, command)
			_, _ = client.Write(whole.Bytes()[:whole.Len()-1])
			return err
		}
		require.ErrorContains(t, volume.sizes(t.Context(), func(string, usage) {}), "the connection lost the end of the output", with)
	}
}
