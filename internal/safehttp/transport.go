package safehttp

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/emas/emas/internal/uri"
)

// internalTransport carries requests to hosts that an admin configured.
type internalTransport struct {
	pool *http.Transport
}

func newInternalTransport(opts Options) internalTransport {
	pool := newPool(opts, newDialer(opts, anyAddress))
	pool.Proxy = opts.proxyFor
	return internalTransport{pool: pool}
}

func (t internalTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	secure := req.URL.Scheme == "https" || req.URL.Scheme == "http" && uri.IsLoopback(req.URL.Hostname())
	if !secure {
		return nil, abandon(req, fmt.Errorf("%w: the URL must use https; http is only for loopback", ErrRefused))
	}
	return send(t.pool, req)
}

func newPool(opts Options, d dialer) *http.Transport {
	return &http.Transport{
		DialContext:            d.dial,
		TLSClientConfig:        &tls.Config{RootCAs: opts.RootCAs},
		TLSHandshakeTimeout:    timeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        30 * time.Second,
	}
}

// proxyFor keeps loopback hosts direct: a proxy's loopback is another machine.
func (o Options) proxyFor(req *http.Request) (*url.URL, error) {
	if o.Proxy == nil || uri.IsLoopback(req.URL.Hostname()) {
		return nil, nil
	}
	return o.Proxy(req)
}

// send caps the body above the pool, which is after decompression.
func send(pool *http.Transport, req *http.Request) (*http.Response, error) {
	resp, err := pool.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxBodyBytes)
	return resp, nil
}

// abandon closes the body of a request that will not be sent, as a RoundTripper
// must, and returns err.
func abandon(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return err
}
