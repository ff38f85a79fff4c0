package fetch

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Environment is a list of NAME=VALUE, in which the last of a name counts.
type Environment []string

func (e Environment) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Home returns a path in the home folder, or "" where there is none.
func (e Environment) Home(name string) string {
	if home := cmp.Or(e.Get("HOME"), e.Get("USERPROFILE")); home != "" {
		return filepath.Join(home, name)
	}
	return ""
}

// BasicAuth returns the Authorization header for a URL, or "". A login that is
// not in the URL itself is never sent in the clear.
func (e Environment) BasicAuth(u *url.URL) string {
	user := u.User
	if _, complete := user.Password(); !complete && u.Scheme == "https" {
		// As with git, a URL that names only a user gets that user's password.
		if login := e.NetrcLogin(u); login != nil && (user == nil || user.Username() == login.Username()) {
			user = login
		}
	}
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// NetrcLogin returns the login that the netrc file has for a URL's host, or nil. It ignores
// the file's default entry, which would go to every host.
func (e Environment) NetrcLogin(u *url.URL) *url.Userinfo {
	data, err := os.ReadFile(cmp.Or(e.Get("NETRC"), e.Home(".netrc")))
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
