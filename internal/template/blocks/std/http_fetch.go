package std

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// The bounds of one data "http" block. A daemon serves many jobs, and no server
// may hold one of its workers or fill its memory.
const (
	defaultAttemptTimeout = 30 * time.Second
	maxFetchTime          = 2 * time.Minute
	maxResponseBytes      = 16 << 20
)

// responseCopies are the bytes as they are read, their text and their base64.
const responseCopies = 4

var errTooLarge = fmt.Errorf("the response is larger than %d MiB", maxResponseBytes>>20)

// fetch is a checked request.
type fetch struct {
	method, url, body  string
	header             http.Header
	tls                *tls.Config
	timeout            time.Duration
	retries            int
	minDelay, maxDelay time.Duration
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func newFetch(attrs map[string]cty.Value) (*fetch, error) {
	f := &fetch{
		method: http.MethodGet, url: eval.Text(attrs["url"]), body: eval.Text(attrs["request_body"]), header: http.Header{},
		timeout: defaultAttemptTimeout, minDelay: time.Second, maxDelay: 30 * time.Second,
	}
	if target, err := url.Parse(f.url); err != nil || target.Scheme != "http" && target.Scheme != "https" {
		return nil, cty.GetAttrPath("url").NewErrorf("must be an http or https URL")
	}
	switch method := eval.Text(attrs["method"]); method {
	case "":
	case http.MethodGet, http.MethodHead, http.MethodPost:
		f.method = method
	default:
		return nil, cty.GetAttrPath("method").NewErrorf("must be GET, HEAD or POST")
	}
	if headers := attrs["request_headers"]; isSet(headers) {
		for name, value := range headers.AsValueMap() {
			f.header.Set(name, eval.Text(value))
		}
	}

	var errs []error
	milliseconds := func(into *time.Duration, path cty.Path, value cty.Value, least int) {
		if isSet(value) {
			n, err := whole(path, value, least, math.MaxInt32)
			*into, errs = time.Duration(n)*time.Millisecond, append(errs, err)
		}
	}
	milliseconds(&f.timeout, cty.GetAttrPath("request_timeout_ms"), attrs["request_timeout_ms"], 1)
	if retry, at := attrs["retry"], cty.GetAttrPath("retry"); isSet(retry) {
		milliseconds(&f.minDelay, at.GetAttr("min_delay_ms"), retry.GetAttr("min_delay_ms"), 0)
		milliseconds(&f.maxDelay, at.GetAttr("max_delay_ms"), retry.GetAttr("max_delay_ms"), 0)
		if attempts := retry.GetAttr("attempts"); isSet(attempts) {
			n, err := whole(at.GetAttr("attempts"), attempts, 0, math.MaxInt32)
			f.retries, errs = n, append(errs, err)
		}
	}
	var err error
	f.tls, err = tlsConfig(attrs)
	return f, errors.Join(append(errs, err)...)
}

func tlsConfig(attrs map[string]cty.Value) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: isSet(attrs["insecure"]) && attrs["insecure"].True()}
	if ca, at := attrs["ca_cert_pem"], cty.GetAttrPath("ca_cert_pem"); isSet(ca) {
		if isSet(attrs["insecure"]) {
			return nil, at.NewErrorf("cannot be set together with insecure")
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca.AsString())) {
			return nil, at.NewErrorf("holds no certificate in PEM form")
		}
	}
	if cert, key := attrs["client_cert_pem"], attrs["client_key_pem"]; isSet(cert) || isSet(key) {
		pair, err := tls.X509KeyPair([]byte(eval.Text(cert)), []byte(eval.Text(key)))
		if err != nil {
			return nil, cty.GetAttrPath("client_cert_pem").NewErrorf("must form a pair with client_key_pem: %s", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// do retries what may pass: a broken connection, status 429 and server errors.
// As in Terraform, such a status is an error once the attempts are used up.
func (f *fetch) do(ctx context.Context) (*answer, error) {
	ctx, cancel := ram.WithTimeout(ctx, maxFetchTime, fmt.Errorf("no answer within %s", maxFetchTime))
	defer cancel()
	client := &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: f.tls, ForceAttemptHTTP2: true, DisableKeepAlives: true,
	}}
	defer client.CloseIdleConnections()

	delay := f.minDelay
	for attempt := 0; ; attempt++ {
		got, err := f.attempt(ctx, client)
		if err == nil {
			if got.status != http.StatusTooManyRequests && (got.status < 500 || got.status == http.StatusNotImplemented) {
				return got, nil
			}
			err = fmt.Errorf("the server answered %d %s", got.status, http.StatusText(got.status))
		}
		if attempt == f.retries || errors.Is(err, errTooLarge) || errors.Is(err, ram.ErrLimit) {
			return nil, fmt.Errorf("the request failed: %w", err)
		}
		delay = min(delay, f.maxDelay)
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("the request failed: %w (last attempt: %w)", context.Cause(ctx), err)
		case <-time.After(delay):
			delay *= 2
		}
	}
}

func (f *fetch) attempt(ctx context.Context, client *http.Client) (*answer, error) {
	ctx, cancel := ram.WithTimeout(ctx, f.timeout,
		fmt.Errorf("no answer within %s; request_timeout_ms sets that time", f.timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, f.method, f.url, strings.NewReader(f.body))
	if err != nil {
		return nil, err
	}
	req.Header = f.header.Clone()
	if host := f.header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err // The URL may hold a credential.
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(ram.From(ctx).Reader(io.LimitReader(resp.Body, maxResponseBytes+1), responseCopies))
	if err != nil {
		return nil, fmt.Errorf("read the response: %w", err)
	}
	if len(body) > maxResponseBytes {
		return nil, errTooLarge
	}
	return &answer{status: resp.StatusCode, header: resp.Header, body: body}, nil
}
