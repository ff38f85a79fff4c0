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

func TestALoginThatIsALinkStaysBehindWithItsTarget(t *testing.T) {
	var entries []tar.Header
	for name := range strings.FieldsSeq("dotfiles/my.cnf dotfiles/vimrc dotfiles/netrc keys/id secrets/real config/gh/hosts.yml config/nvim/init.lua .pgpass") {
		entries = append(entries, tar.Header{Name: "./" + name})
	}
	for link, target := range map[string]string{
		".my.cnf": "dotfiles/my.cnf", ".vimrc": "dotfiles/vimrc", ".netrc": "/home/coder/dotfiles/netrc", ".ssh/id": "../keys/id", ".config": "config",
		".npmrc": "secrets/alias", "secrets/alias": "real", ".ssh/home": "..", ".gitconfig": "/etc/gitconfig", ".aws": ".aws/loop",
	} {
		entries = append(entries, tar.Header{Name: "./" + link, Typeflag: tar.TypeSymlink, Linkname: target})
	}
	entries = append(entries, tar.Header{Name: "./copy", Typeflag: tar.TypeLink, Linkname: "./.pgpass"})
	index, err := transfer.Scan(bytes.NewReader(packed(t, entries...)))
	require.NoError(t, err)
	claim := claimPlan{files: filesOf(index), logins: loginsIn(index)}
	require.Equal(t, strings.Fields(".aws .gitconfig .my.cnf .netrc .npmrc .pgpass .ssh config/gh copy dotfiles/my.cnf dotfiles/netrc keys/id secrets/alias secrets/real"), claim.loginsLeft())
}

func TestARestoreCountsOnlyTheFilesThatItWrites(t *testing.T) {
	index, err := transfer.Scan(bytes.NewReader(packed(t, tar.Header{Name: "./a", Size: 1 << 20}, tar.Header{Name: "./a.log", Size: 2 << 20}, tar.Header{Name: "./.netrc"})))
	require.NoError(t, err)
	require.Equal(t, "1 file (1.0 MiB)", claimPlan{files: filesOf(index), exclude: transfer.Patterns{"*.log"}, logins: loginsIn(index)}.describe())
}

func TestUnfinishedRestoresAreNamed(t *testing.T) {
	require.Equal(t, []string{"A restore of a, has not finished with the claim coder/home, the objects", "A restore of b, has not finished with the claim data/db"},
		describeUnfinished(map[string]string{"coder_home": "a", objectsEntry: "a", "data_db": "b"}))
}
