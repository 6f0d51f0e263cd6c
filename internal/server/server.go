// Package server wires emas together from its configuration, and runs it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/authz"
	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/safehttp"
	"github.com/emas/emas/internal/telemetry"
	"github.com/emas/emas/internal/trust"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Options says what to run.
type Options struct {
	Config *configv1.Config // with its defaults set, and checked
	Logger *slog.Logger
	// Public and Admin, if set, are used in place of the configured addresses.
	Public, Admin net.Listener
	// Outbound, if set, adjusts how other hosts are reached.
	Outbound func(*safehttp.Options)
	// AcceptDataLoss is the code from the error about a Redis that has lost data.
	AcceptDataLoss string
}

// A Server is one running replica.
type Server struct {
	options  Options
	services authz.Services
	// outbound reaches the hosts that an admin configured.
	outbound *safehttp.Client
	metrics  *telemetry.Metrics
	traces   *telemetry.Traces // nil unless they are asked for

	leaving    atomic.Bool
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	failed     chan error
	listeners  []*http.Server
	closers    []func() error
	lastly     func() error // runs once the background work has ended
}

// Start opens the store and starts serving.
func Start(ctx context.Context, o Options) (*Server, error) {
	s := &Server{options: o, metrics: telemetry.NewMetrics(), failed: make(chan error, 2)}
	s.running, s.stop = context.WithCancel(context.Background())
	if err := s.assemble(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.serve(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.background.Go(func() { s.services.Registry.Journal.Run(s.running) })
	s.every(time.Minute, "check the store and reclaim expired data", func(ctx context.Context) error {
		return errors.Join(s.services.Store.Sweep(ctx), s.services.Registry.Journal.Prune(ctx, time.Now()))
	})
	if s.services.Registry.Cached().PolicyVersion == 0 {
		o.Logger.Warn("there is no policy yet, so everything is refused; run `emas policy apply policy.yaml`")
	}
	return s, nil
}

// assemble builds the services, from the store upwards.
func (s *Server) assemble(ctx context.Context) error {
	cfg, logger := s.options.Config, s.options.Logger
	web, err := s.webOptions()
	if err != nil {
		return err
	}
	s.outbound = safehttp.NewInternal(web)
	master, err := masterKey(cfg)
	if err != nil {
		return err
	}
	db, err := openStore(ctx, cfg, web.RootCAs, logger)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, db.Close)
	db.Driver = s.metrics.Driver(db.Driver)
	var seen *continuity
	if cfg.Redis != nil {
		db.Driver = &journal.Recorder{Driver: db.Driver}
		if seen, err = s.checkContinuity(ctx, db); err != nil {
			return err
		}
	}
	log, err := s.openAudit(db)
	if err != nil {
		return err
	}
	log.Observe(s.metrics.Event)

	deployment := policy.Deployment{Issuer: cfg.Issuer, AdminURL: config.AdminURL(cfg)}
	var providers []*idp.Provider
	for _, p := range cfg.IdentityProviders {
		provider, err := idp.New(p, metadata.CallbackURL(cfg.Issuer, p.Name), s.outbound.HTTP())
		if err != nil {
			return fmt.Errorf("identity provider %s: %w", p.Name, err)
		}
		providers, deployment.IdPs = append(providers, provider), append(deployment.IdPs, p.Name)
	}
	for _, a := range cfg.AssertionIssuers {
		if a.PeopleFrom == "" {
			deployment.IdPs = append(deployment.IdPs, a.Name)
		}
	}
	for _, w := range cfg.WorkloadIssuers {
		deployment.WorkloadIssuers = append(deployment.WorkloadIssuers, w.Name)
	}
	reg, err := registry.Open(ctx, db, log, master, deployment, logger)
	if err != nil {
		return err
	}
	people := &directory.Directory{Store: db, Registry: reg, Audit: log, Providers: providers, Config: cfg, Logger: logger}
	trusted := trust.New(cfg, s.outbound)
	s.services = authz.Services{
		Config: cfg, Store: db, Registry: reg, Directory: people, Audit: log, Trust: trusted,
		Clients: clients.New([]string{cfg.Issuer, cfg.Issuer + metadata.TokenPath}, db, reg, safehttp.New(web), trusted, logger),
		Grants:  &grant.Service{Issuer: cfg.Issuer, Store: db, Registry: reg, Directory: people, Audit: log, Lifetimes: cfg.Lifetimes},
	}
	s.closers = append(s.closers, func() error {
		s.services.Clients.Close()
		return nil
	})
	if seen == nil {
		return nil
	}
	return s.keepContinuity(ctx, seen)
}

func (s *Server) webOptions() (web safehttp.Options, err error) {
	cfg := s.options.Config
	issuer, err := url.Parse(cfg.Issuer)
	if err != nil {
		return web, err
	}
	web.AllowLoopback, web.Proxy = uri.IsLoopback(issuer.Hostname()), http.ProxyFromEnvironment
	if cfg.Outbound.Proxy != "" {
		web.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(cfg.Outbound.Proxy) }
	}
	if web.RootCAs, err = config.RootCAs(cfg); err == nil && s.options.Outbound != nil {
		s.options.Outbound(&web)
	}
	return web, err
}

// serve starts both listeners.
func (s *Server) serve() error {
	cfg, v := s.options.Config, s.services
	public, private := http.NewServeMux(), http.NewServeMux()
	oauth := authz.New(v)
	oauth.Register(public)
	api := &admin.API{
		Config: cfg, Registry: v.Registry, Directory: v.Directory, Clients: v.Clients, Grants: v.Grants,
		Audit: v.Audit, Logger: s.options.Logger, Probes: s.outbound.HTTP(),
	}
	s.startConsole(public, private, api)
	s.startCustody(api)
	if err := errors.Join(s.startOffboarding(public, api), s.startAdmins(api)); err != nil {
		return err
	}
	api.Register(private)

	if err := s.startTelemetry(); err != nil {
		return err
	}
	outer := s.shed(s.metrics.Observe(public, s.traces))
	if issuer, _ := url.Parse(cfg.Issuer); issuer.Path != "" {
		root := http.NewServeMux()
		root.Handle(issuer.Path+"/", http.StripPrefix(issuer.Path, outer))
		root.Handle(metadata.ServerPath+issuer.Path, oauth.Metadata())
		outer = root
	}
	if err := s.listen("listen", cfg.Listen, s.options.Public, cfg.Tls != nil, outer); err != nil {
		return err
	}
	private.Handle("GET /metrics", s.metrics.Handler())
	return s.listen("admin_listen", cfg.AdminListen, s.options.Admin, config.AdminUsesTLS(cfg), nameSizeLimit(s.metrics.Observe(private, s.traces)))
}

func (s *Server) startTelemetry() (err error) {
	reg := s.services.Registry
	s.metrics.Gauge("emas_policy_version", "The version of the policy in force.", func() float64 { return float64(reg.Cached().PolicyVersion) })
	s.metrics.Gauge("emas_store_up", "1 if the store can be read and has not gone back in time.", func() float64 {
		if _, err := reg.Current(s.running); err != nil {
			return 0
		}
		return 1
	})
	if s.traces, err = telemetry.StartTraces(s.running); s.traces != nil {
		s.closers = append(s.closers, s.traces.Close)
	}
	return err
}

// every runs a chore until the server stops.
func (s *Server) every(interval time.Duration, what string, chore func(context.Context) error) {
	failures := s.metrics.ChoreFailures(what)
	s.background.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
			case <-s.running.Done():
				return
			}
			if err := chore(s.running); err != nil && s.running.Err() == nil {
				failures.Inc()
				s.options.Logger.Error("cannot "+what, "error", err)
			}
		}
	})
}

// Failed yields an error if a listener stops by itself.
func (s *Server) Failed() <-chan error { return s.failed }

const drainTimeout = 15 * time.Second

// Leave fails /readyz and asks clients not to reuse their connections, but goes
// on serving for shutdown_delay, so that a load balancer can move them first.
func (s *Server) Leave() {
	s.leaving.Store(true)
	time.Sleep(s.options.Config.ShutdownDelay.AsDuration())
}

// Close sends the guards elsewhere, lets the requests under way finish, and then closes the store.
func (s *Server) Close() error {
	s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	var errs []error
	for _, l := range s.listeners {
		errs = append(errs, l.Shutdown(ctx))
	}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.background.Wait()
	if s.lastly != nil {
		errs = append(errs, s.lastly())
	}
	s.listeners, s.closers, s.lastly = nil, nil, nil
	return errors.Join(errs...)
}
