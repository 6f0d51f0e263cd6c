package server_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/internal/server"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// noDNS is the resolver of a network that only a proxy can see out of.
type noDNS struct{}

func (noDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
}

// startProxy tunnels every CONNECT to one address, and notes the hosts that were asked for.
func startProxy(t *testing.T, to string, asked *sync.Map) (addr string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") != emastest.Basic("emas", "password") {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		asked.Store(r.Host, true)
		far, err := net.Dial("tcp", to)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

func TestOutboundProxy(t *testing.T) {
	t.Parallel()
	const client, provider = "https://agent.example/client.json", "https://idp.acme.example"
	e := emastest.Start(t, emastest.Options{})
	e.Web.Publish(client, fmt.Sprintf(`{"client_id": %q, "client_name": "Agent", "redirect_uris": ["http://localhost/callback"], "token_endpoint_auth_method": "none"}`, client))
	e.Web.Publish(provider+"/.well-known/openid-configuration", strings.ReplaceAll(
		`{"issuer": "~", "authorization_endpoint": "~/authorize", "token_endpoint": "~/token", "jwks_uri": "~/keys", "id_token_signing_alg_values_supported": ["RS256"]}`, "~", provider))
	e.AddClient(&policyv1.Client{Name: "far", ClientId: client})
	e.Must(e.Stop())
	e.Config.IdentityProviders[0].Issuer = provider

	var asked sync.Map
	proxy := startProxy(t, strings.TrimPrefix(e.Web.URL, "https://"), &asked)
	// authorize needs both the client's document and the provider's.
	authorize := func(password string) *http.Response {
		e.Config.Outbound.Proxy = "http://emas:" + password + "@" + proxy
		s, err := server.Start(t.Context(), server.Options{
			Config: e.Config, Logger: slog.New(slog.DiscardHandler), Outbound: func(o *safehttp.Options) { o.Resolver = noDNS{} },
		})
		e.Must(err)
		defer s.Close()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, e.Flow(emastest.Dana, "client_id", client).URL(), nil)
		e.Must(err)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // follows no redirect
		e.Must(err)
		e.Must(response.Body.Close())
		return response
	}
	if response := authorize("wrong"); response.StatusCode != http.StatusServiceUnavailable { //nolint:bodyclose // authorize has closed it
		t.Errorf("a proxy's refusal gave %s, want an outage", response.Status)
	}
	if response := authorize("password"); !strings.HasPrefix(response.Header.Get("Location"), provider+"/authorize?") { //nolint:bodyclose // as above
		t.Errorf("got %s to %q", response.Status, response.Header.Get("Location"))
	}
	for _, host := range []string{"agent.example:443", "idp.acme.example:443"} {
		if _, ok := asked.Load(host); !ok {
			t.Errorf("the proxy was not asked for %s", host)
		}
	}
}
