package safehttp

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"testing"
)

const (
	// httptest's certificate covers this name.
	siteURL = "https://example.com/doc"
	// These two only ever label the test's own loopback servers.
	publicIP  = "11.0.0.1"
	privateIP = "10.0.0.1"
)

// A network stands in for DNS and routing. It records what it is asked for, and
// connects only to servers that the test has started.
type network struct {
	roots *x509.CertPool
	site  *httptest.Server

	mu      sync.Mutex
	names   map[string][]string
	routes  map[string]*httptest.Server
	lookups int
	dials   []string
}

// newNetwork serves handler as example.com, at a public address.
func newNetwork(t *testing.T, handler http.HandlerFunc) *network {
	site := httptest.NewUnstartedServer(handler)
	site.Config.ErrorLog = log.New(io.Discard, "", 0)
	site.StartTLS()
	t.Cleanup(site.Close)
	roots := x509.NewCertPool()
	roots.AddCert(site.Certificate())
	return &network{
		roots:  roots,
		site:   site,
		names:  map[string][]string{"example.com": {publicIP}},
		routes: map[string]*httptest.Server{publicIP + ":443": site},
	}
}

func (n *network) options() Options {
	return Options{RootCAs: n.roots, Resolver: n, Dial: n.dial}
}

func (n *network) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookups++
	answers, ok := n.names[host]
	if !ok {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	var addrs []netip.Addr
	for _, answer := range answers {
		addrs = append(addrs, netip.MustParseAddr(answer))
	}
	return addrs, nil
}

func (n *network) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n.mu.Lock()
	n.dials = append(n.dials, addr)
	server := n.routes[addr]
	n.mu.Unlock()
	if server == nil {
		return nil, fmt.Errorf("no route to %s", addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
}

func (n *network) wantDials(t *testing.T, want ...string) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.dials, want) {
		t.Errorf("dialled %q, want %q", n.dials, want)
	}
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// wantGet checks that a fetch ends in the one given class of error, or in none.
func wantGet(t *testing.T, c *Client, url string, want error) {
	t.Helper()
	_, err := c.Get(t.Context(), url, 1024)
	if !errors.Is(err, want) || errors.Is(err, ErrRefused) && errors.Is(err, ErrUnavailable) {
		t.Errorf("Get(%.60q): got error %v, want %v", url, err, want)
	}
}
