// Package gateway runs guards in front of MCP servers that know nothing of
// emas: as a reverse proxy, or as the forward-auth endpoint of another proxy.
package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/enforce"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const forwardAuthPrefix = "/forward-auth/"

// A Gateway is the http.Handler for all of its servers.
type Gateway struct {
	cfg       *configv1.Gateway
	log       *slog.Logger
	transport *http.Transport
	servers   []*server
	advisers  map[string]http.Handler // for forward-auth, by the server's name
}

type server struct {
	name  string
	guard *enforce.Guard
	proxy http.Handler // nil if another proxy carries its traffic
}

// New starts a guard for each server of a checked configuration.
func New(cfg *configv1.Gateway, log *slog.Logger) (*Gateway, error) {
	transport, err := newTransport(cfg.Outbound)
	if err != nil {
		return nil, err
	}
	g := &Gateway{cfg: cfg, log: log, transport: transport, advisers: map[string]http.Handler{}}
	for _, s := range cfg.Servers {
		if err := g.add(s); err != nil {
			g.Close()
			return nil, fmt.Errorf("server %s: %w", s.Name, err)
		}
	}
	return g, nil
}

func (g *Gateway) add(cfg *configv1.GatewayServer) error {
	target, err := url.Parse(cfg.Upstream)
	if err != nil {
		return err
	}
	mode := enforce.Gateway
	if cfg.ForwardAuth {
		mode = enforce.ForwardAuth
	}
	guard, err := enforce.New(enforce.Config{
		Issuer: g.cfg.Issuer, ClientID: policy.ServerIDPrefix + cfg.Name, ClientSecret: cfg.ClientSecret,
		HTTPClient: &http.Client{Transport: g.transport}, Logger: g.log, Name: g.cfg.Name, Mode: mode,
	})
	if err != nil {
		return err
	}
	s := &server{name: cfg.Name, guard: guard}
	up := &upstream{target: target, headers: cfg.UpstreamHeaders, resource: guard.Resource, transport: g.transport}
	if cfg.ForwardAuth {
		g.advisers[cfg.Name] = guard.ForwardAuth((&probe{upstream: up}).verdict)
	} else {
		s.proxy = guard.Wrap(up.proxy(g.log))
	}
	g.servers = append(g.servers, s)
	return nil
}

// newTransport sets no limit on the wait for a reply. A tool may work for
// minutes before its first byte, and the guard ends the call with its token.
func newTransport(outbound *configv1.Outbound) (*http.Transport, error) {
	roots, err := config.RootCAs(&configv1.Config{Outbound: outbound})
	if err != nil {
		return nil, err
	}
	proxy := http.ProxyFromEnvironment
	if outbound.GetProxy() != "" {
		proxy = func(*http.Request) (*url.URL, error) { return url.Parse(outbound.Proxy) }
	}
	return &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		// Node and uvicorn close a connection after five idle seconds, and a
		// POST that meets the close cannot be sent again.
		IdleConnTimeout:   4 * time.Second,
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 6 * time.Second, PingTimeout: 5 * time.Second},
	}, nil
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, isMetadata := strings.CutPrefix(r.URL.Path, metadata.ResourcePrefix)
	switch s := g.route(path, r); {
	case r.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
	case r.URL.Path == "/readyz":
		g.serveReadiness(w)
	case s != nil && isMetadata:
		s.guard.ServeMetadata(w, r)
	case s != nil && s.proxy != nil:
		s.proxy.ServeHTTP(w, r)
	default:
		g.serveOther(w, r)
	}
}

// route finds a server by its resource's path. The host and the query only break
// ties, since a load balancer may have replaced the host.
func (g *Gateway) route(path string, r *http.Request) *server {
	var best *server
	bestScore := 0
	for _, s := range g.servers {
		resource := s.guard.Resource()
		if resource == nil || strings.TrimSuffix(resource.Path, "/") != strings.TrimSuffix(path, "/") {
			continue
		}
		score := 1
		if resource.RawQuery == r.URL.RawQuery {
			score++
		}
		if strings.EqualFold(resource.Host, r.Host) {
			score += 2
		}
		if score > bestScore {
			best, bestScore = s, score
		}
	}
	return best
}

func (g *Gateway) serveOther(w http.ResponseWriter, r *http.Request) {
	if rest, ok := strings.CutPrefix(r.URL.Path, forwardAuthPrefix); ok {
		// Envoy adds the path of the request that it asks about.
		if name, _, _ := strings.Cut(rest, "/"); g.advisers[name] != nil {
			g.advisers[name].ServeHTTP(w, r)
			return
		}
	}
	for _, s := range g.servers {
		if s.guard.Resource() == nil {
			// The path may be this server's.
			s.guard.ServeUnavailable(w, r)
			return
		}
	}
	http.Error(w, "no MCP server is at this path; use the server's resource URL", http.StatusNotFound)
}

// serveReadiness leaves out the servers whose credential is refused, so that one
// of them cannot take the rest out of service.
func (g *Gateway) serveReadiness(w http.ResponseWriter) {
	ready, waiting := 0, 0
	for _, s := range g.servers {
		if err := s.guard.Status(); err == nil {
			ready++
		} else if !errors.Is(err, enforce.ErrRejected) {
			waiting++
		}
	}
	if ready == 0 || waiting > 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintf(w, "%d of %d servers are ready\n", ready, len(g.servers))
}

// Close stops the guards, which ends the calls that are still open.
func (g *Gateway) Close() {
	for _, s := range g.servers {
		s.guard.Close()
	}
	g.transport.CloseIdleConnections()
}
