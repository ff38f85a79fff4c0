package snapshot

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
)

func TestLoginsAreThoseOfAHomeAndNotOfAProject(t *testing.T) {
	var entries []tar.Header
	for name := range strings.FieldsSeq(`.ssh/id_ed25519 .gitconfig .bash_history .bashrc .config/gh/hosts.yml .config/nvim/init.lua .docker/config.json
		app/.git/HEAD app/.npmrc app/.config/x lib/.npmrc go/pkg/mod/x/.profile go/pkg/mod/x/.netrc home/c[o]der/.profile home/c[o]der/.aws/credentials`) {
		entries = append(entries, tar.Header{Name: "./" + name})
	}
	index, err := transfer.Scan(bytes.NewReader(packed(t, entries...)))
	require.NoError(t, err)
	claim := claimPlan{files: filesOf(index), logins: loginsIn(index)}
	require.Equal(t, strings.Fields(".bash_history .config/gh .docker/config.json .gitconfig .ssh home/c[o]der/.aws"), claim.loginsLeft())
	require.Equal(t, "/.kube", claim.logins.Covering("/.kube/config"), "a login that only the colleague has is kept too")
}

func TestUnfinishedRestoresAreNamed(t *testing.T) {
	require.Equal(t, []string{"A restore of a, has not finished with the claim coder/home, the objects", "A restore of b, has not finished with the claim data/db"},
		describeUnfinished(map[string]string{"coder_home": "a", objectsEntry: "a", "data_db": "b"}))
}
