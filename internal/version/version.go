// Package version names this build's release.
package version

import "runtime/debug"

// release is set by the linker where the build has no version control to ask.
var release string

// Release returns the release, such as v1.2.3, or "devel" if the build does not tell.
func Release() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
