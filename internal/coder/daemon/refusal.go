package daemon

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/coder/v2/apiversion"
	"github.com/coder/coder/v2/codersdk"
	"github.com/coder/coder/v2/provisionerd/proto"

	"github.com/coder-vcluster/provisionerd/internal/coder/client"
)

// MinCoderRelease is the first release of Coder that speaks [proto.CurrentVersion].
const MinCoderRelease = "v2.33.0"

// A Reason is why a daemon cannot serve a Coder server.
type Reason int

// The reasons of a [RefusedError].
const (
	NotCoder Reason = iota
	Unlicensed
	TooOld
	BadCredential
	BadRequest
)

// A RefusedError is a failure to connect that waiting does not mend.
type RefusedError struct {
	Reason  Reason
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

const withoutLicence = "External provisioners need a Coder Premium licence. Without one, install provisionerd as the built-in provisioner's `terraform`: see docs/installation.md"

// explain turns a failure to connect into its cause. The status alone misleads:
// a server that lacks the feature answers 401, 403 or 404, as for a bad credential.
func (c *Coder) explain(ctx context.Context, err error) error {
	if refusal := (*RefusedError)(nil); errors.As(err, &refusal) {
		return err
	}
	if isOutage(err) {
		return unreachable(c.API, err)
	}
	info, infoErr := Identify(ctx, c.API)
	if infoErr != nil {
		return infoErr
	}
	var answer *codersdk.Error
	if !errors.As(err, &answer) {
		return unreachable(c.API, err)
	}
	if refusal := (*RefusedError)(nil); errors.As(CheckLicence(ctx, c.API), &refusal) {
		return refusal
	}
	if err := CheckVersion(info); err != nil {
		return err
	}
	said := client.Describe(answer)
	switch status := answer.StatusCode(); {
	case status == http.StatusForbidden && strings.Contains(said, "Premium"):
		return &RefusedError{Unlicensed, fmt.Sprintf("Coder refused the daemon: %s. %s", said, withoutLicence)}
	case status == http.StatusUnauthorized, status == http.StatusForbidden, strings.Contains(said, "key invalid"):
		return &RefusedError{BadCredential, fmt.Sprintf("Coder refused the credential, a %s: %s. Check that it is complete, has not expired and is for this server", c.Credential(), said)}
	case status == http.StatusNotFound:
		return &RefusedError{BadRequest, fmt.Sprintf("Coder knows no such organization, or hides it from this %s: %s. Check --org", c.Credential(), said)}
	case status < http.StatusBadRequest, status == http.StatusUpgradeRequired:
		return &RefusedError{NotCoder, fmt.Sprintf("%s did not open a WebSocket: %s. Let the proxy in front of Coder pass WebSockets", c.API.URL.Redacted(), said)}
	default:
		return &RefusedError{BadRequest, "Coder refused the daemon: " + said}
	}
}

// Identify asks a server which Coder it is.
func Identify(ctx context.Context, api *codersdk.Client) (codersdk.BuildInfoResponse, error) {
	info, err := api.BuildInfo(ctx)
	switch {
	case isOutage(err):
		return info, unreachable(api, err)
	case err != nil || info.Version == "":
		return info, &RefusedError{NotCoder, api.URL.Redacted() + " is not a Coder server: /api/v2/buildinfo does not answer as Coder does. Set CODER_URL to the address of Coder's dashboard"}
	case info.WorkspaceProxy:
		return info, &RefusedError{NotCoder, fmt.Sprintf("%s is a workspace proxy: set CODER_URL to %s", api.URL.Redacted(), info.DashboardURL)}
	}
	return info, nil
}

// CheckLicence returns a [*RefusedError] if the server admits no external daemon,
// and another error if it does not say.
func CheckLicence(ctx context.Context, api *codersdk.Client) error {
	entitlements, err := api.Entitlements(ctx)
	var answer *codersdk.Error
	switch {
	case errors.As(err, &answer) && answer.StatusCode() == http.StatusNotFound:
		return &RefusedError{Unlicensed, "this Coder server is the AGPL build, which admits no external provisioner. " + withoutLicence}
	case err != nil:
		return errors.New("cannot read Coder's entitlements: " + client.Describe(err))
	case !entitlements.Features[codersdk.FeatureExternalProvisionerDaemons].Enabled:
		return &RefusedError{Unlicensed, "this Coder server is not licensed for external provisioners. " + withoutLicence}
	}
	return nil
}

// CheckVersion returns a [*RefusedError] if the server cannot speak the daemon's protocol.
func CheckVersion(info codersdk.BuildInfoResponse) error {
	// A server that does not name its protocol predates the field.
	major, minor, _ := apiversion.Parse(info.ProvisionerAPIVersion)
	if major > proto.CurrentMajor || (major == proto.CurrentMajor && minor >= proto.CurrentMinor) {
		return nil
	}
	return &RefusedError{TooOld, fmt.Sprintf("Coder %s is too old: it speaks provisioner API %d.%d, and this daemon needs %s. Upgrade Coder to %s or later",
		info.Version, major, minor, proto.CurrentVersion, MinCoderRelease)}
}

// isOutage tells whether err came from the network, or from a server or proxy that may recover.
func isOutage(err error) bool {
	if answer := (*codersdk.Error)(nil); errors.As(err, &answer) {
		status := answer.StatusCode()
		return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	}
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	return err != nil && !errors.As(err, &syntax) && !errors.As(err, &mismatch)
}

func unreachable(api *codersdk.Client, err error) error {
	var (
		answer      *codersdk.Error
		request     *url.Error
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &answer):
		err = errors.New(client.Describe(answer))
	case errors.As(err, &certificate):
		err = fmt.Errorf("%w (to trust another CA, set SSL_CERT_FILE or SSL_CERT_DIR, or extraCAs in the chart)", certificate)
	case errors.As(err, &request):
		err = request.Err
	}
	return fmt.Errorf("cannot reach Coder at %s: %w", api.URL.Redacted(), err)
}
