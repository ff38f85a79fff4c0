package spec

import "time"

// Release is a helm_release.
type Release struct {
	Address string
	Order
	ReleaseName
	Source  ChartSource
	Values  Values
	Options ReleaseOptions
	// Timeout bounds each hook, and the wait for the release's objects.
	Timeout time.Duration
}

// ReleaseName identifies a Helm release in a cluster.
type ReleaseName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (n ReleaseName) String() string { return "Helm release " + n.Namespace + "/" + n.Name }

// ChartSource says where a release's chart is. One of Repo, URL and Files is set.
type ChartSource struct {
	// Chart has a Version that is empty, exact or a range.
	Chart
	// Digest, such as sha256:HEX, pins a chart in an OCI registry.
	Digest string `json:",omitempty"`
	// URL is that of an archive.
	URL string
	// Files holds a chart of the template's own, by path.
	Files map[string][]byte
	// These do not change what is installed.
	Username        string `cbor:"Username" json:"-"`
	Password        string `cbor:"Password" json:"-"`
	PassCredentials bool   `cbor:"PassCredentials" json:"-"`
	CACertificates  string `cbor:"CACertificates" json:"-"`
}

// ReleaseOptions are the flags of `helm install` and `helm upgrade`.
type ReleaseOptions struct {
	Wait, WaitForJobs, Atomic, CleanupOnFail bool
	SkipCRDs, SkipHooks, SkipValidation      bool
	Force, ReuseValues, SubchartNotes        bool
	// Adopt takes over a release of the same name, and TakeOwnership objects of the same names.
	Adopt, TakeOwnership bool
	MaxHistory           int
	Description          string
}

// Revision changes when the release must be upgraded.
func (r Release) Revision() string {
	return Digest(struct {
		Source ChartSource
		Values Values
	}{r.Source, r.Values})
}

// InstalledRelease is what Helm has stored of a release's last revision.
type InstalledRelease struct {
	Status, Notes               string
	Chart, Version, AppVersion  string
	Revision                    int
	FirstDeployed, LastDeployed time.Time
}
