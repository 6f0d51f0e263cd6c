package safehttp

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"
)

const proxyAddr = privateIP + ":3128"

var proxyURL = &url.URL{Scheme: "http", Host: "proxy.internal:3128"}

// withProxy adds an internal proxy that tunnels to the site if asked for it by name.
func (n *network) withProxy(t *testing.T) Options {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "example.com:443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		site, err := net.Dial("tcp", n.site.Listener.Addr().String())
		if err != nil {
			t.Error(err)
			return
		}
		defer site.Close()
		caller, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer caller.Close()
		_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(site, caller) }()
		_, _ = io.Copy(caller, site)
	}))
	t.Cleanup(proxy.Close)
	n.names["proxy.internal"] = []string{privateIP}
	n.routes[proxyAddr] = proxy
	opts := n.options()
	opts.Proxy = http.ProxyURL(proxyURL)
	return opts
}

func TestProxyMayBeInternal(t *testing.T) {
	for _, newClient := range constructors {
		n := newNetwork(t, hello)
		wantGet(t, newClient(n.withProxy(t)), siteURL, nil)
		n.wantDials(t, proxyAddr)
	}
}

func TestProxyResolvesWhatLocalDNSCannot(t *testing.T) {
	n := newNetwork(t, hello)
	delete(n.names, "example.com")
	wantGet(t, New(n.withProxy(t)), siteURL, nil)
}

func TestSilentDNSLeavesTimeForTheProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := newPublicTransport(Options{Resolver: silentResolver{}}).checkProxiedHost(t.Context(), "example.com")
		if took := time.Since(start); err != nil || took > timeout/2 {
			t.Errorf("got error %v after %v", err, took)
		}
	})
}

func TestProxyRefusalIsAnOutage(t *testing.T) {
	n := newNetwork(t, hello)
	wantGet(t, New(n.withProxy(t)), "https://blocked.example.com/", ErrUnavailable)
}

func TestProxiedTargetIsChecked(t *testing.T) {
	n := newNetwork(t, hello)
	n.names["private.example.com"] = []string{publicIP, privateIP}
	n.names["loopback.example.com"] = []string{"127.0.0.1"}
	opts := n.withProxy(t)
	opts.AllowLoopback = true // ours, not the proxy's
	for _, host := range []string{"private.example.com", "loopback.example.com", privateIP, "[fd00::1]", "wiki", "127.1", proxyURL.Host} {
		wantGet(t, New(opts), "https://"+host+"/", ErrRefused)
	}
	n.wantDials(t)
}

func TestLoopbackSkipsTheProxy(t *testing.T) {
	for _, newClient := range constructors {
		n := newNetwork(t, hello)
		n.routes["127.0.0.1:443"] = n.site
		opts := n.withProxy(t)
		opts.AllowLoopback = true
		wantGet(t, newClient(opts), "https://127.0.0.1/", nil)
		n.wantDials(t, "127.0.0.1:443")
	}
}

func TestHostExemptFromTheProxyIsChecked(t *testing.T) {
	n := newNetwork(t, hello)
	n.names["example.com"] = []string{privateIP}
	opts := n.options()
	opts.Proxy = http.ProxyURL(nil)
	wantGet(t, New(opts), siteURL, ErrRefused)
	n.wantDials(t)
}

func TestVanishingProxyNeverMeansAnUncheckedDial(t *testing.T) {
	n := newNetwork(t, hello)
	opts := n.options()
	next := proxyURL
	opts.Proxy = func(*http.Request) (proxy *url.URL, _ error) {
		proxy, next = next, nil
		return proxy, nil
	}
	wantGet(t, New(opts), siteURL, ErrUnavailable)
	n.wantDials(t)
}
