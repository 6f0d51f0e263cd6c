// Package config reads emas.yaml, fills in its defaults and checks it.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const day = 24 * time.Hour

// Load reads and checks the file at path.
func Load(path string) (*configv1.Config, error) {
	cfg, source, err := read(path, os.LookupEnv)
	if err != nil {
		return nil, err
	}
	return cfg, source.Locate(Check(cfg))
}

// Peek reads the file at path for an admin command, which has no need of the
// server's secrets. A variable that is not set stays as it is written.
func Peek(path string) (*configv1.Config, error) {
	cfg, _, err := read(path, func(name string) (string, bool) {
		return cmp.Or(os.Getenv(name), "${"+name+"}"), true
	})
	return cfg, err
}

func read(path string, lookupEnv func(string) (string, bool)) (*configv1.Config, *yamlfile.Source, error) {
	cfg := &configv1.Config{}
	source, err := yamlfile.Read(path, cfg, yamlfile.Options{LookupEnv: lookupEnv})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("there is no %s; name the file with --config, or write one with `emas init`", path)
	} else if err != nil {
		return nil, nil, err
	}
	SetDefaults(cfg, filepath.Dir(path))
	return cfg, source, nil
}

// SetDefaults fills in what cfg leaves out, and starts its relative paths at dir.
func SetDefaults(cfg *configv1.Config, dir string) {
	cfg.Issuer = strings.TrimSuffix(cfg.Issuer, "/")
	cfg.Listen = cmp.Or(cfg.Listen, "127.0.0.1:8443")
	cfg.AdminListen = cmp.Or(cfg.AdminListen, "127.0.0.1:8444")
	cfg.DataDir = cmp.Or(cfg.DataDir, "data")
	cfg.Outbound = cmp.Or(cfg.Outbound, &configv1.Outbound{})
	cfg.Lifetimes = cmp.Or(cfg.Lifetimes, &configv1.Lifetimes{})
	cfg.Audit = cmp.Or(cfg.Audit, &configv1.Audit{})

	paths := []*string{&cfg.DataDir, &cfg.Outbound.CaFile}
	if cfg.Audit.File != StandardOutput {
		paths = append(paths, &cfg.Audit.File)
	}
	if cfg.Tls != nil {
		paths = append(paths, &cfg.Tls.CertFile, &cfg.Tls.KeyFile)
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}

	cfg.Audit.File = cmp.Or(cfg.Audit.File, filepath.Join(cfg.DataDir, "audit.jsonl"))
	cfg.Audit.KeepFiles = cmp.Or(cfg.Audit.KeepFiles, new(uint32(20)))
	for _, d := range durations(cfg) {
		*d.value = cmp.Or(*d.value, durationpb.New(d.standard))
	}
	cfg.Limits = cmp.Or(cfg.Limits, &configv1.Limits{})
	cfg.Limits.ConcurrentRequests = cmp.Or(cfg.Limits.ConcurrentRequests, 2048)
	if r := cfg.Redis; r != nil {
		cfg.ShutdownDelay = cmp.Or(cfg.ShutdownDelay, durationpb.New(5*time.Second))
		r.Mode, r.Prefix = cmp.Or(r.Mode, "standalone"), cmp.Or(r.Prefix, "emas")
		if r.Mode != "standalone" {
			r.Replicas = cmp.Or(r.Replicas, new(uint32(1)))
		}
	}
}

// StandardOutput is the audit file that is no file.
const StandardOutput = "-"

type duration struct {
	path              string
	value             **durationpb.Duration
	standard, longest time.Duration
}

func durations(cfg *configv1.Config) []duration {
	l := cfg.Lifetimes
	return []duration{
		{"lifetimes.access_token", &l.AccessToken, 15 * time.Minute, 12 * time.Hour},
		{"lifetimes.refresh_grace", &l.RefreshGrace, 2 * time.Minute, time.Hour},
		{"lifetimes.grant_idle", &l.GrantIdle, 14 * day, 365 * day},
		{"lifetimes.grant_max", &l.GrantMax, 30 * day, 365 * day},
		{"lifetimes.browser_session", &l.BrowserSession, 8 * time.Hour, 30 * day},
		{"lifetimes.idp_recheck", &l.IdpRecheck, 15 * time.Minute, 4 * time.Hour},
		{"lifetimes.claims_max_age", &l.ClaimsMaxAge, 4 * time.Hour, 4 * time.Hour},
		{"audit.retention", &cfg.Audit.Retention, 400 * day, 3650 * day},
	}
}
