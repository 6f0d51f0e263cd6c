package safehttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/emas/emas/internal/uri"
)

// Behind a proxy, local DNS may never answer; leave time for the fetch itself.
const proxiedLookupTimeout = 2 * time.Second

var errBusy = errors.New("too many fetches are in progress")

// publicTransport carries requests to URLs that strangers influence.
type publicTransport struct {
	slots    *semaphore.Weighted
	dialer   dialer
	proxyFor func(*http.Request) (*url.URL, error)
	// Two pools, so that the dialer that may reach an internal proxy is never
	// the one that reaches a target.
	direct, proxied *http.Transport
}

func newPublicTransport(opts Options) *publicTransport {
	allowed := isPublic
	if opts.AllowLoopback {
		allowed = isPublicOrLoopback
	}
	guarded := newDialer(opts, allowed)
	proxied := newPool(opts, newDialer(opts, anyAddress))
	proxied.Proxy = func(req *http.Request) (*url.URL, error) {
		proxy, err := opts.proxyFor(req)
		if proxy == nil && err == nil {
			return nil, errors.New("the proxy setting changed during the request")
		}
		return proxy, err
	}
	return &publicTransport{
		slots:    semaphore.NewWeighted(maxInFlight),
		dialer:   guarded,
		proxyFor: opts.proxyFor,
		direct:   newPool(opts, guarded),
		proxied:  proxied,
	}
}

func (t *publicTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return nil, abandon(req, fmt.Errorf("%w: the URL must use https", ErrRefused))
	}
	if _, err := uri.ParseSecure(req.URL.String()); err != nil {
		return nil, abandon(req, fmt.Errorf("%w: the URL %w", ErrRefused, err))
	}
	if !t.slots.TryAcquire(1) {
		return nil, abandon(req, errBusy)
	}
	release := sync.OnceFunc(func() { t.slots.Release(1) })
	resp, err := t.route(req)
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = slotBody{ReadCloser: resp.Body, release: release}
	return resp, nil
}

func (t *publicTransport) route(req *http.Request) (*http.Response, error) {
	proxy, err := t.proxyFor(req)
	if err != nil {
		return nil, abandon(req, err)
	}
	if proxy == nil {
		return send(t.direct, req)
	}
	if err := t.checkProxiedHost(req.Context(), req.URL.Hostname()); err != nil {
		return nil, abandon(req, err)
	}
	return send(t.proxied, req)
}

// checkProxiedHost checks what can be known of a host that the proxy will dial.
func (t *publicTransport) checkProxiedHost(ctx context.Context, host string) error {
	if _, err := netip.ParseAddr(host); err != nil && !isPublicName(host) {
		return fmt.Errorf("%w: %q is not a public host name", ErrRefused, host)
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	addrs, _ := t.dialer.resolve(ctx, host) // with no answer, the proxy decides
	return checkAddresses(host, addrs, isPublic)
}

// A slotBody holds its request's slot until it is closed, so that slow bodies
// count against the limit too.
type slotBody struct {
	io.ReadCloser
	release func()
}

func (b slotBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
