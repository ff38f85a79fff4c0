// Package fetch downloads over HTTP with the operator's credentials, and bounds
// what it receives. Modules, git repositories and charts all come through it.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/archive"
)

// MaxBytes bounds the body of one response.
const MaxBytes = 64 << 20

const retryDelay = 250 * time.Millisecond

// Access is what a download goes by: where credentials are found, and how hosts are reached.
type Access struct {
	Env Environment
	// Transport is nil for the default one, which honours the proxy variables and SSL_CERT_FILE.
	Transport http.RoundTripper
}

// Client returns an HTTP client that sends authorization to origin's scheme,
// host and port alone. net/http would let it follow a redirect to a subdomain.
func (a Access) Client(origin *url.URL, authorization string) *http.Client {
	return &http.Client{
		Transport: &scopedTransport{next: cmp.Or(a.Transport, http.DefaultTransport), origin: originOf(origin), authorization: authorization},
	}
}

type scopedTransport struct {
	next          http.RoundTripper
	origin        string
	authorization string
}

func (t *scopedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	// After a redirect, this would hand a signed URL to the next host.
	req.Header.Del("Referer")
	if t.authorization != "" && originOf(req.URL) == t.origin {
		req.Header.Set("Authorization", t.authorization)
	}
	resp, err := t.next.RoundTrip(req)
	if err == nil {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{Limit(resp.Body, MaxBytes), resp.Body}
	}
	return resp, err
}

func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		host = strings.TrimSuffix(host, ":443")
	}
	return u.Scheme + "://" + host
}

// Reply is a successful response, with its whole body.
type Reply struct {
	URL    *url.URL // after redirects
	Header http.Header
	Body   []byte
}

func (r Reply) Decode(ctx context.Context, into any) error {
	return document.Reader{RAM: ram.From(ctx)}.JSON(r.Body, into)
}

type statusError struct {
	host string
	code int
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.host, e.code, http.StatusText(e.code))
}

// StatusOf returns the HTTP status that made a download fail, or 0 for any other error.
func StatusOf(err error) int {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code
	}
	return 0
}

// Get reads a URL, and tries once more after a failure that may pass.
func Get(ctx context.Context, client *http.Client, u *url.URL, maxBytes int64) (Reply, error) {
	r, err := getOnce(ctx, client, u, maxBytes)
	code := StatusOf(err)
	if err == nil || errors.Is(err, archive.ErrLimit) || errors.Is(err, ram.ErrLimit) || (code != 0 && code < 500 && code != http.StatusTooManyRequests) {
		return r, err
	}
	select {
	case <-ctx.Done():
		return Reply{}, err
	case <-time.After(retryDelay):
		return getOnce(ctx, client, u, maxBytes)
	}
}

func getOnce(ctx context.Context, client *http.Client, u *url.URL, maxBytes int64) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return Reply{}, WithoutURL(err)
	}
	req.Header.Set("User-Agent", "provisionerd")
	resp, err := client.Do(req)
	if err != nil {
		return Reply{}, fmt.Errorf("reach %s: %w", u.Host, WithoutURL(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return Reply{}, &statusError{host: resp.Request.URL.Host, code: resp.StatusCode}
	}
	body, err := ReadAll(ram.From(ctx), Limit(resp.Body, maxBytes))
	if err != nil {
		return Reply{}, fmt.Errorf("read from %s: %w", u.Host, err)
	}
	return Reply{URL: resp.Request.URL, Header: resp.Header, Body: body}, nil
}

// ReadAll reads to the end within the job's memory. It reserves twice the content's size
// while it reads, and leaves the size itself reserved.
func ReadAll(account ram.Account, r io.Reader) ([]byte, error) {
	step := account.Step()
	content, err := io.ReadAll(step.Reader(r, 2))
	if err != nil {
		content = nil
	}
	step.ReleaseAllBut(int64(len(content)))
	return content, err
}

// WithoutURL drops the URL that net/http puts in its errors, which may be signed.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

// Limit is io.LimitReader with an error in place of a silent end.
func Limit(r io.Reader, maxBytes int64) io.Reader {
	return &limitedReader{r: io.LimitedReader{R: r, N: maxBytes + 1}, maxBytes: maxBytes}
}

type limitedReader struct {
	r        io.LimitedReader
	maxBytes int64
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.r.N == 0 {
		return n, fmt.Errorf("the download is %w of %g MiB", archive.ErrLimit, float64(l.maxBytes)/(1<<20))
	}
	return n, err
}
