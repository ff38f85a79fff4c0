package operate

import (
	"context"
	"errors"
	"slices"

	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"
	"github.com/google/uuid"

	"github.com/coder-vcluster/provisionerd/internal/coder/daemon"
)

// CoderExam is Coder's half of the doctor's checks.
type CoderExam struct {
	Login daemon.Login
	// BuiltIn says that provisionerd runs as the built-in provisioner's terraform,
	// which needs no licence, credential or tags.
	BuiltIn bool
}

func (e CoderExam) run(ctx context.Context) []Check {
	api, err := e.Login.Client(true)
	if err != nil {
		return []Check{check("Coder URL", Failed, "%v", err)}
	}
	info, err := daemon.Identify(ctx, api)
	if err != nil {
		return []Check{remedied(check("Coder URL", Failed, "%v", err), err, "Check CODER_URL, and that this host can reach it.")}
	}
	checks := []Check{check("Coder URL", OK, "Coder %s at %s", info.Version, api.URL.Redacted())}
	licence := checkLicence(ctx, api)
	if reason := e.whyBuiltIn(ctx, api, licence); reason != "" {
		checks = append(checks, check("route", OK, "the provisioner is checked as the terraform of the built-in provisioners, since %s", reason))
		return append(checks, checkTags(ctx, api, route{})...)
	}

	version := check("API version", OK, "Coder speaks %s, the daemon %s", info.ProvisionerAPIVersion, proto.CurrentVersion)
	if err := daemon.CheckVersion(info); err != nil {
		version = check(version.Name, Failed, "%v", err)
	}
	checks = append(checks, version, licence)

	coder, err := daemon.NewCoder(e.Login)
	if err != nil {
		return append(checks, check("credential", Failed, "%v", err))
	}
	if version.Status == Failed || licence.Status == Failed {
		checks = append(checks, check("credential", Skipped, "Coder would refuse any"))
	} else {
		checks = append(checks, checkCredential(ctx, coder))
	}
	served, err := routeOf(ctx, coder, e.Login.Key)
	if err != nil {
		return append(checks, check(tagsCheck, Skipped, "%v", err))
	}
	return append(checks, checkTags(ctx, api, served)...)
}

// whyBuiltIn returns what shows that the installation has no daemon, or "". Whoever gives a daemon's key or tags means to run one.
func (e CoderExam) whyBuiltIn(ctx context.Context, api *codersdk.Client, licence Check) string {
	switch {
	case e.BuiltIn:
		return "--built-in says so"
	case e.Login.Key != "" || e.Login.PSK != "" || len(e.Login.Tags) > 0:
		return ""
	case licence.Status == Failed:
		return "Coder has no licence for a daemon"
	}
	own, err := ownTemplates(ctx, api, uuid.Nil)
	if err == nil && len(own) > 0 && !slices.ContainsFunc(own, func(t ownTemplate) bool { return !(tags{}).accept(t.version.Job.Tags) }) {
		return "no template with a workspace_* resource has tags"
	}
	return ""
}

// remedied adds a remedy, unless the error is a refusal, which brings its own.
func remedied(c Check, err error, remedy string) Check {
	if _, refused := errors.AsType[*daemon.RefusedError](err); !refused {
		c.Remedy = remedy
	}
	return c
}

func checkLicence(ctx context.Context, api *codersdk.Client) Check {
	const name = "licence"
	err := daemon.CheckLicence(ctx, api)
	if _, refused := errors.AsType[*daemon.RefusedError](err); refused {
		return check(name, Failed, "%v", err).mend("To check such an installation, run the doctor without a key and without tags.")
	} else if err != nil {
		return check(name, Skipped, "%v", err)
	}
	return check(name, OK, "external provisioners are enabled")
}

// checkCredential connects and hangs up, since nothing else tries a pre-shared key.
func checkCredential(ctx context.Context, coder *daemon.Coder) Check {
	const name = "credential"
	conn, err := coder.Dial(ctx, "provisionerd-doctor")
	if err != nil {
		return remedied(check(name, Failed, "%v", err), err, "Check that the proxy in front of Coder passes WebSockets.")
	}
	_ = conn.DRPCConn().Close()
	return check(name, OK, "Coder accepts the %s", coder.Credential())
}
