// Package sandbox runs a whole deployment on loopback, for the demo and the
// tests: emas, the sample identity provider, a stand-in for the web, guarded
// MCP servers and a browser with no window.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/server"
	"github.com/emas/emas/internal/yamlfile"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Options says what to start.
type Options struct {
	Dir    string // gets emas.yaml and the data
	IdP    idptest.Options
	Logger *slog.Logger // default: none
	// Configure, if set, edits the configuration before it is written. The
	// sample identity provider is in it as "corp".
	Configure func(*configv1.Config)
	// Listen, if set, supplies each listener of emas.
	Listen func() (net.Listener, error)
}

// A Sandbox is a running deployment.
type Sandbox struct {
	*Replica
	IdP    *idptest.IdP
	Web    *Web
	Issuer string

	options Options
	closers []func()
}

// A Replica is one emas process of a sandbox.
type Replica struct {
	URL        string // of its public listener; the first replica's is the issuer
	Config     *configv1.Config
	ConfigFile string
	Admin      *adminclient.Client

	sandbox *Sandbox
	server  *server.Server
}

func listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// Start starts a deployment that has no policy yet.
func Start(ctx context.Context, o Options) (_ *Sandbox, err error) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Listen == nil {
		o.Listen = listen
	}
	s := &Sandbox{options: o}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.IdP, err = idptest.Start(o.IdP); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.IdP.Close)
	if s.Web, err = startWeb(filepath.Join(o.Dir, "ca.pem")); err != nil {
		return nil, err
	}
	s.closers = append(s.closers, s.Web.close)
	s.Replica, err = s.startReplica(ctx, o.Dir, func(cfg *configv1.Config) {
		cfg.Issuer, cfg.Organization, cfg.Contact = "http://"+cfg.Listen, "Acme", "it-help@acme.example"
		cfg.Outbound = &configv1.Outbound{CaFile: s.Web.CAFile}
		cfg.IdentityProviders = []*configv1.IdentityProvider{s.IdP.Config("corp")}
		if o.Configure != nil {
			o.Configure(cfg)
		}
	})
	if err != nil {
		return nil, err
	}
	s.Issuer = s.Config.Issuer
	s.IdP.AllowRedirect(metadata.CallbackURL(s.Issuer, "corp"))
	return s, nil
}

// AddReplica starts another emas with the same issuer and Redis, and its data_dir in dir.
func (s *Sandbox) AddReplica(ctx context.Context, dir string) (*Replica, error) {
	return s.startReplica(ctx, dir, func(cfg *configv1.Config) {
		own := proto.CloneOf(cfg)
		proto.Merge(cfg, s.Config)
		cfg.Listen, cfg.AdminListen, cfg.DataDir, cfg.Audit.File = own.Listen, own.AdminListen, "", ""
	})
}

func (s *Sandbox) startReplica(ctx context.Context, dir string, configure func(*configv1.Config)) (*Replica, error) {
	public, publicErr := s.options.Listen()
	private, privateErr := s.options.Listen()
	if err := errors.Join(publicErr, privateErr); err != nil {
		return nil, err
	}
	r := &Replica{URL: "http://" + public.Addr().String(), ConfigFile: filepath.Join(dir, "emas.yaml"), sandbox: s}
	s.closers = append(s.closers, func() { _ = errors.Join(r.Stop(), public.Close(), private.Close()) })
	cfg := &configv1.Config{Listen: public.Addr().String(), AdminListen: private.Addr().String()}
	configure(cfg)
	if err := r.write(cfg); err != nil {
		return nil, err
	}
	return r, r.start(ctx, public, private)
}

func (r *Replica) write(cfg *configv1.Config) error {
	text, err := yamlfile.Encode(cfg)
	if err != nil {
		return err
	}
	return os.WriteFile(r.ConfigFile, text, 0o600)
}

func (r *Replica) start(ctx context.Context, public, private net.Listener) (err error) {
	if r.Config, err = config.Load(r.ConfigFile); err != nil {
		return err
	}
	r.server, err = server.Start(ctx, server.Options{
		Config: r.Config, Logger: r.sandbox.options.Logger, Public: public, Admin: private, Outbound: r.sandbox.Web.capture,
	})
	if err == nil {
		r.Admin, err = adminclient.Local(r.Config)
	}
	return err
}

// Stop shuts the replica down, and keeps its data.
func (r *Replica) Stop() error {
	if r.server == nil {
		return nil
	}
	defer plainClient.CloseIdleConnections() // a POST on one that the server has closed is not retried
	return r.server.Close()
}

// Resume starts a stopped replica again, from its file and on the same ports.
func (r *Replica) Resume(ctx context.Context) error { return r.start(ctx, nil, nil) }

// Restart stops the replica, edits its file and resumes it.
func (r *Replica) Restart(ctx context.Context, edit func(*configv1.Config)) error {
	cfg := proto.CloneOf(r.Config)
	edit(cfg)
	if err := errors.Join(r.Stop(), r.write(cfg)); err != nil {
		return err
	}
	return r.Resume(ctx)
}

// Apply applies the text of a policy file.
func (r *Replica) Apply(ctx context.Context, text string) error {
	doc := &policyv1.Policy{}
	source, err := yamlfile.Decode("policy.yaml", []byte(text), doc, yamlfile.Options{})
	if err != nil {
		return err
	}
	_, err = r.Admin.ApplyPolicy(ctx, &adminv1.ApplyPolicyRequest{Policy: doc})
	return source.Locate(adminclient.Problems(err))
}

// Close stops everything.
func (s *Sandbox) Close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
}
