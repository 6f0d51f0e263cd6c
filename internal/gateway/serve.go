package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/emas/emas/internal/certfile"
	"github.com/emas/emas/internal/enforce"
)

const drainTimeout = 15 * time.Second

// Serve serves on l until ctx ends, and then lets the calls under way finish.
// It fails if the issuer turns away every server at the start. An issuer that is
// merely down is waited for.
func (g *Gateway) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler: g,
		// There is no WriteTimeout, because a stream lasts as long as its token.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 80 << 10,
		ErrorLog:       slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	if files := g.cfg.Tls; files != nil {
		var err error
		if server.TLSConfig, err = certfile.Config(files.CertFile, files.KeyFile, g.log); err != nil {
			return errors.Join(err, l.Close())
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := make(chan error, 2)
	go func() {
		if g.cfg.Tls != nil {
			failed <- server.ServeTLS(l, "", "")
		} else {
			failed <- server.Serve(l)
		}
	}()
	go func() {
		if err := g.awaitAny(ctx); errors.Is(err, enforce.ErrRejected) {
			failed <- err
		}
	}()
	g.log.Info("the gateway is listening", "address", l.Addr().String())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	for _, s := range g.servers {
		s.guard.Drain()
	}
	drain, stop := context.WithTimeout(context.Background(), drainTimeout)
	defer stop()
	if err := server.Shutdown(drain); err != nil {
		g.log.Warn("cutting off the calls that outlasted the shutdown")
	}
	return nil
}

// awaitAny returns nil once a server is ready, or else why none will be.
func (g *Gateway) awaitAny(ctx context.Context) error {
	var errs []error
	for _, s := range g.servers {
		err := s.guard.Ready(ctx)
		if !errors.Is(err, enforce.ErrRejected) {
			return err
		}
		errs = append(errs, fmt.Errorf("server %s: %w", s.name, err))
	}
	return errors.Join(errs...)
}
