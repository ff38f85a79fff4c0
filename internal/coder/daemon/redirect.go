package daemon

import (
	"fmt"
	"net/http"
	"net/url"
)

// onlyCoder is a transport that reaches Coder's own host and no other, so that no redirect takes a credential along.
// net/http keeps Coder's headers across hosts, and codersdk opens its WebSocket without the client's CheckRedirect.
type onlyCoder struct {
	coder *url.URL
	next  http.RoundTripper
}

func (t onlyCoder) RoundTrip(req *http.Request) (*http.Response, error) {
	if to := req.URL; to.Host != t.coder.Host || to.Scheme != t.coder.Scheme && to.Scheme != "https" {
		return nil, fmt.Errorf("it redirects to %s://%s, which gets no credential. Set CODER_URL to the address at which Coder itself answers", to.Scheme, to.Host)
	}
	return t.next.RoundTrip(req)
}
