// Package safehttp is the one way that emas fetches from other hosts.
//
// [New] makes a client for URLs that strangers influence. It resolves a name
// once, refuses it if any answer is a special-use address, and dials those same
// answers, so DNS cannot change between the check and the connection.
// [NewInternal] makes one for hosts that an admin configured. Neither follows a
// redirect, and both cap time and size.
//
// # Proxies
//
// A proxy may itself be internal. It is asked for the target by name, because
// corporate proxies filter by name. Before that, the name must look public and
// every address that local DNS gives for it must pass the check. Local DNS
// giving no answer is no obstacle: in many networks only the proxy can resolve
// outside names.
//
// One risk remains. The proxy resolves the name again, and may get an internal
// address. A stranger can then cause a TLS handshake with that address, but a
// request only if the host there has a trusted certificate for the name. To
// close the gap, deny internal destinations at the proxy.
package safehttp

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const (
	timeout        = 5 * time.Second // from the DNS query to the last byte
	maxHeaderBytes = 64 << 10
	maxBodyBytes   = 16 << 20
	maxInFlight    = 64
)

// Every error from [Client.Get] wraps exactly one of these.
var (
	// ErrUnavailable means that no verdict was reached and a retry may work.
	ErrUnavailable = errors.New("temporarily unavailable")
	// ErrRefused means that the URL or its answer is unacceptable.
	ErrRefused = errors.New("fetch refused")
)

// A Resolver looks up a host's addresses, as [net.Resolver] does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options configure a [Client]. The zero value uses the system's roots, resolver
// and dialer, and no proxy.
type Options struct {
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
	// Proxy is as in [http.Transport]. Loopback hosts never use it.
	Proxy func(*http.Request) (*url.URL, error)
	// AllowLoopback is for when emas itself listens on loopback.
	AllowLoopback bool
	Resolver      Resolver
	// Dial is given only IP addresses, never names.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// A Client fetches URLs. It is safe for concurrent use.
type Client struct {
	transport http.RoundTripper
}

// New returns a client for URLs that strangers influence, such as clients'
// documents and keys: https only, public addresses only, and a bounded number of
// requests at once.
func New(opts Options) *Client {
	return &Client{transport: newPublicTransport(opts)}
}

// NewInternal returns a client for hosts that an admin configured. They may have
// any address, and may use http on loopback.
func NewInternal(opts Options) *Client {
	return &Client{transport: newInternalTransport(opts)}
}

// HTTP returns a client with the same guards, for libraries that need one. It
// hands a redirect back as the response, and caps bodies at 16 MiB.
func (c *Client) HTTP() *http.Client {
	return &http.Client{
		Transport:     c.transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// A Response is a complete 200 answer.
type Response struct {
	Body        []byte
	ContentType string
	ETag        string
	// MaxAge is how much longer the body is fresh. HasMaxAge tells a host that
	// forbids caching from one that says nothing.
	MaxAge    time.Duration
	HasMaxAge bool
}

// Get fetches a JSON resource of at most limit bytes after decompression.
func (c *Client) Get(ctx context.Context, url string, limit int64) (*Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "emas")
	resp, err := c.HTTP().Do(req)
	if err != nil {
		return nil, classify(err)
	}
	defer resp.Body.Close()
	if err := checkStatus(resp.StatusCode); err != nil {
		return nil, fmt.Errorf("get %q: %w", url, err)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit))
	if err != nil {
		return nil, fmt.Errorf("get %q: %w", url, classify(err))
	}
	maxAge, hasMaxAge := freshness(resp.Header, time.Now())
	return &Response{
		Body:        body,
		ContentType: resp.Header.Get("Content-Type"),
		ETag:        resp.Header.Get("ETag"),
		MaxAge:      maxAge,
		HasMaxAge:   hasMaxAge,
	}, nil
}

// classify counts whatever no guard refused as an outage, so that a fault in
// DNS, TLS or a proxy is never held against a client.
func classify(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("%w: the body is larger than %d bytes", ErrRefused, tooLarge.Limit)
	}
	if errors.Is(err, ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func checkStatus(code int) error {
	switch {
	case code == http.StatusOK:
		return nil
	// On a public resource, 403 is most often a bot wall in front of the host.
	case code == http.StatusForbidden, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= 500:
		return fmt.Errorf("%w: status %d", ErrUnavailable, code)
	case code >= 300 && code < 400:
		return fmt.Errorf("%w: status %d, and redirects are not followed", ErrRefused, code)
	}
	return fmt.Errorf("%w: status %d", ErrRefused, code)
}
