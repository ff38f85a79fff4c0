package snapshot

import (
	"path"
	"slices"
	"strings"

	"github.com/coder-vcluster/provisionerd/internal/data/transfer"
)

// logins are where well-known programs keep a person's keys, tokens and identity, as patterns from a home.
// A shell's history is among them, since people type tokens.
var logins = []string{
	".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".netrc", ".*_history", ".local/share/fish/fish_history",
	".gitconfig", ".git-credentials", ".config/git", ".config/gh", ".config/glab-cli", ".config/hub", ".config/coderv2",
	".aws", ".azure", ".config/gcloud", ".config/doctl", ".oci", ".s3cfg", ".config/rclone", ".vault-token", ".config/sops", ".config/op",
	".kube", ".docker/config.json", ".config/containers/auth.json", ".config/helm/registry", ".config/helm/repositories.yaml", ".config/argocd",
	".terraformrc", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".pgpass", ".my.cnf", ".mylogin.cnf",
	".npmrc", ".yarnrc.yml", ".pypirc", ".config/pip/pip.conf", ".cargo/credentials*", ".gem/credentials", ".m2/settings*.xml", ".gradle/gradle.properties",
	".nuget/NuGet/NuGet.Config", ".config/composer/auth.json", ".cache/huggingface/*token*",
	".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".config/github-copilot",
}

// homeMarks are files that show a folder to be a home.
var homeMarks = []string{".profile", ".bash_profile", ".bashrc", ".zshrc", ".ssh", ".gitconfig", ".config"}

// maxHomeDepth is that of home/coder, in a volume that is mounted at the root or by subPaths.
const maxHomeDepth = 2

// maxLinkChain is how many links in a row are followed from a login.
const maxLinkChain = 8

func ownerOf(workspace string) string {
	owner, _, _ := strings.Cut(workspace, "/")
	return owner
}

// loginsIn returns the patterns for the logins in a volume. Its root may be a home, and so may a folder
// near the root. The same names in a repository or deeper down are a project's files.
func loginsIn(files *transfer.Index) (patterns transfer.Patterns) {
	homes := []string{""}
	for name := range files.Paths() {
		folder, base := path.Split(name)
		if folder = strings.TrimSuffix(folder, "/"); strings.Count(folder, "/") <= maxHomeDepth &&
			slices.Contains(homeMarks, base) && !files.Has(folder+"/.git") && !slices.Contains(homes, folder) {
			homes = append(homes, folder)
		}
	}
	for _, home := range homes {
		for _, login := range logins {
			patterns = append(patterns, transfer.Exactly(home)+"/"+login)
		}
	}
	for range maxLinkChain {
		more := slices.DeleteFunc(otherNames(files, homes, patterns), func(pattern string) bool { return slices.Contains(patterns, pattern) })
		if len(more) == 0 {
			break
		}
		patterns = append(patterns, slices.Compact(slices.Sorted(slices.Values(more)))...)
	}
	return patterns
}

// otherNames returns patterns for the files that logins are links to, as in a folder of dotfiles.
func otherNames(files *transfer.Index, homes []string, logins transfer.Patterns) (patterns []string) {
	isLogin := func(name string) bool { return logins.Covering(name) != "" }
	for _, names := range files.HardLinks() {
		if slices.ContainsFunc(names, isLogin) {
			for _, name := range names {
				patterns = append(patterns, transfer.Exactly(name))
			}
		}
	}
	for link, written := range files.Symlinks() {
		target := resolve(files, homes, link, written)
		if target == "" || slices.Contains(homes, target) {
			continue
		}
		if isLogin(link) {
			patterns = append(patterns, transfer.Exactly(target))
		}
		// The link may be a folder above a login, as .config is.
		folder := transfer.Exactly(link) + "/"
		for _, login := range logins {
			if rest, below := strings.CutPrefix(login, folder); below {
				patterns = append(patterns, transfer.Exactly(target)+"/"+rest)
			}
		}
	}
	return patterns
}

// resolve returns the path in the volume that a link leads to, or "". An archive does not say where the
// volume was mounted, so an absolute target is taken for the longest end of it that a home has.
func resolve(files *transfer.Index, homes []string, link, written string) string {
	if !path.IsAbs(written) {
		return strings.TrimSuffix(path.Join(path.Dir(link), written), "/")
	}
	for end, more := path.Clean(written)[1:], true; more; _, end, more = strings.Cut(end, "/") {
		for _, home := range homes {
			if files.Has(home + "/" + end) {
				return home + "/" + end
			}
		}
	}
	return ""
}

// loginsLeft returns the archive's paths that stay behind.
func (c claimPlan) loginsLeft() (left []string) {
	for name := range c.paths.Paths() {
		if c.logins.Covering(name) == name {
			left = append(left, name[1:])
		}
	}
	slices.Sort(left)
	return left
}
