package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/yamlfile"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var (
	emasOnBolt = entrant{"emas, bbolt", func(ctx context.Context, l *lab, s *server) error {
		return startEmas(ctx, l, s, &configv1.Config{})
	}}
	emasOnRedis = entrant{"emas, Redis with appendfsync always", startEmasOnRedis}
)

func startEmasOnRedis(ctx context.Context, l *lab, s *server) error {
	addr, err := freeAddr()
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(addr)
	err = s.launch(ctx, addr, "redis-server", "--bind", host, "--port", port, "--save", "", "--appendonly", "yes", "--appendfsync", "always")
	if err != nil {
		return err
	}
	key := make([]byte, 32)
	rand.Read(key)
	return startEmas(ctx, l, s, &configv1.Config{MasterKey: base64.StdEncoding.EncodeToString(key), Redis: &configv1.Redis{Addrs: []string{addr}}})
}

// startEmas adds only addresses and an identity provider to cfg, and runs the binary with it.
func startEmas(ctx context.Context, l *lab, s *server, cfg *configv1.Config) (err error) {
	if s.idp, err = idptest.Start(idptest.Options{}); err != nil {
		return err
	}
	s.idp.AllowRedirect(metadata.CallbackURL(s.issuer(), "corp"))
	cfg.Issuer, cfg.Listen, cfg.IdentityProviders = s.issuer(), s.addr, []*configv1.IdentityProvider{s.idp.Config("corp")}
	cfg.IdentityProviders[0].AcceptIdJag = true
	var adminErr, profileErr error
	cfg.AdminListen, adminErr = freeAddr()
	s.profileAddr, profileErr = freeAddr()
	text, err := yamlfile.Encode(cfg)
	if err := errors.Join(adminErr, profileErr, err); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.dir, "emas.yaml"), text, 0o600); err != nil {
		return err
	}
	if config.SetDefaults(cfg, s.dir); s.filled {
		if err := s.fill(ctx, cfg); err != nil {
			return err
		}
	}
	if err := serveEmas(ctx, l, s, cfg); err != nil {
		return err
	}
	api, err := adminclient.Local(cfg)
	if err != nil {
		return err
	}
	if err := furnishEmas(ctx, api, s); err != nil {
		return err
	}
	s.killLast()
	return serveEmas(ctx, l, s, cfg)
}

func serveEmas(ctx context.Context, l *lab, s *server, cfg *configv1.Config) error {
	start := time.Now()
	if err := s.launch(ctx, cfg.AdminListen, l.binary, "serve"); err != nil {
		return err
	}
	reply, err := sandbox.Do(ctx, http.MethodGet, "http://"+cfg.AdminListen+"/readyz", "")
	if s.ready = time.Since(start); err == nil && reply.Status != http.StatusOK {
		return errors.New("emas is not ready: " + reply.Body)
	}
	return err
}

// furnishEmas does what the company's admin would.
func furnishEmas(ctx context.Context, api *adminclient.Client, s *server) error {
	if _, err := api.ApplyPolicy(ctx, &adminv1.ApplyPolicyRequest{Policy: s.company.policy()}); err != nil {
		return adminclient.Problems(err)
	}
	for n := range s.company.jobs {
		made, err := api.CreateClientSecret(ctx, &adminv1.CreateClientSecretRequest{Name: jobID(n)})
		if err != nil {
			return err
		}
		s.jobs = append(s.jobs, credential{made.ClientId, made.ClientSecret})
	}
	for n := range s.company.Servers {
		made, err := api.CreateServerCredential(ctx, &adminv1.CreateServerCredentialRequest{Name: crowd.Server(n)})
		if err != nil {
			return err
		}
		s.guards = append(s.guards, credential{made.ClientId, made.ClientSecret})
	}
	return nil
}
