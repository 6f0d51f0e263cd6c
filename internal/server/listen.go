package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emas/emas/internal/certfile"
	"github.com/emas/emas/internal/config"
)

// listen serves handler at the address under that config key, or on l if it is set.
func (s *Server) listen(key, addr string, l net.Listener, useTLS bool, handler http.Handler) (err error) {
	cfg := s.options.Config
	server := &http.Server{
		Handler:           s.withHealth(behindProxies(cfg.TrustedProxies, handler)),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 80 << 10,
		ErrorLog:       slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelWarn),
		Protocols:      &http.Protocols{},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	closeUnusedOnShutdown(server)
	if useTLS {
		if server.TLSConfig, err = certfile.Config(cfg.Tls.CertFile, cfg.Tls.KeyFile, s.options.Logger); err != nil {
			return err
		}
	}
	if l == nil {
		if l, err = net.Listen("tcp", addr); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	s.listeners = append(s.listeners, server)
	s.background.Go(func() {
		var err error
		if useTLS {
			err = server.ServeTLS(l, "", "")
		} else {
			err = server.Serve(l)
		}
		if !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("%s: %w", key, err)
		}
	})
	return nil
}

// closeUnusedOnShutdown stops the connections that clients open ahead of need
// from holding up a shutdown for five seconds.
func closeUnusedOnShutdown(server *http.Server) {
	var unused sync.Map
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(c, true)
		} else {
			unused.Delete(c)
		}
	}
	server.RegisterOnShutdown(func() {
		for c := range unused.Range {
			_ = c.(net.Conn).Close()
		}
	})
}

// withHealth answers probes ahead of any limit.
func (s *Server) withHealth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.leaving.Load() {
			w.Header().Set("Connection", "close")
		}
		switch r.URL.Path {
		case "/healthz":
			fmt.Fprintln(w, "ok")
		case "/readyz":
			s.ready(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if s.leaving.Load() {
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
	} else if _, err := s.services.Registry.Current(r.Context()); err != nil {
		http.Error(w, "the store is unavailable", http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, "ok")
	}
}

// behindProxies sets each request's RemoteAddr to the nearest hop that is not a trusted proxy.
func behindProxies(proxies []string, next http.Handler) http.Handler {
	if len(proxies) == 0 {
		return next
	}
	ranges := make([]netip.Prefix, len(proxies))
	for i, proxy := range proxies {
		ranges[i], _ = config.ParseRange(proxy) // config.Check has vetted it
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
			hop = strings.TrimSpace(hop)
			if host, _, err := net.SplitHostPort(hop); err == nil { // some proxies add the port
				hop = host
			}
			addr, err := netip.ParseAddr(hop)
			if err != nil || !slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(peer.Addr().Unmap()) }) {
				break
			}
			peer = netip.AddrPortFrom(addr.WithZone(""), 0)
		}
		r.RemoteAddr = peer.String()
		next.ServeHTTP(w, r)
	})
}
