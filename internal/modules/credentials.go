package modules

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"
)

const tokenPrefix = "TF_TOKEN_"

// environment is a list of NAME=VALUE, in which the last of a name counts.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// home returns a path in the home folder, or "" where there is none.
func (e environment) home(name string) string {
	if home := cmp.Or(e.get("HOME"), e.get("USERPROFILE")); home != "" {
		return filepath.Join(home, name)
	}
	return ""
}

// token finds a registry's token. In the variable's name, _ stands for a dot
// and __ for a hyphen.
func (e environment) token(host svchost.Hostname) string {
	for _, entry := range slices.Backward(e) {
		name, value, _ := strings.Cut(entry, "=")
		encoded, ok := strings.CutPrefix(name, tokenPrefix)
		if !ok {
			continue
		}
		given := strings.NewReplacer("__", "-", "_", ".").Replace(encoded)
		if named, err := svchost.ForComparison(svchost.ForDisplay(given)); err == nil && named == host {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// basicAuth returns the Authorization header for a URL, or "". A login that is
// not in the URL itself is never sent in the clear.
func (e environment) basicAuth(u *url.URL) string {
	user := u.User
	if _, complete := user.Password(); !complete && u.Scheme == "https" {
		// As with git, a URL that names only a user gets that user's password.
		if login := e.netrcLogin(u); login != nil && (user == nil || user.Username() == login.Username()) {
			user = login
		}
	}
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// netrcLogin ignores the file's default entry, which would go to every host.
func (e environment) netrcLogin(u *url.URL) *url.Userinfo {
	data, err := os.ReadFile(cmp.Or(e.get("NETRC"), e.home(".netrc")))
	if err != nil {
		return nil
	}
	var words []string
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	var entry map[string]string
	for ; len(words) >= 2 && words[0] != "default"; words = words[2:] {
		key, value := words[0], words[1]
		if entry != nil && key == "machine" {
			break
		}
		if entry != nil {
			entry[key] = value
		} else if key == "machine" && (strings.EqualFold(value, u.Host) || strings.EqualFold(value, u.Hostname())) {
			entry = map[string]string{}
		}
	}
	if entry == nil {
		return nil
	}
	return url.UserPassword(entry["login"], entry["password"])
}
