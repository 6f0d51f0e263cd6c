package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	"github.com/emas/emas/internal/store/redisstore"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func storeFile(cfg *configv1.Config) string { return filepath.Join(cfg.DataDir, "emas.db") }

func masterKey(cfg *configv1.Config) (*keys.Sealer, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	if cfg.MasterKey != "" {
		return keys.ParseMaster(cfg.MasterKey)
	}
	file := filepath.Join(cfg.DataDir, "master.key")
	if exists(storeFile(cfg)) && !exists(file) {
		return nil, fmt.Errorf("%s is sealed under a master key, but %s is missing; restore it, or set master_key", storeFile(cfg), file)
	}
	text, err := secretFile(file, base64.StdEncoding.EncodeToString(keys.NewSecret()))
	if err != nil {
		return nil, err
	}
	master, err := keys.ParseMaster(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return master, nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

func adminToken(cfg *configv1.Config) (string, error) {
	return secretFile(config.AdminTokenFile(cfg), "emas_bg_"+base64.RawURLEncoding.EncodeToString(keys.NewSecret()))
}

// secretFile returns what the file holds, first writing fresh to it if it does
// not exist. Linking makes it appear whole or not at all, and only once.
func secretFile(file, fresh string) (string, error) {
	if !exists(file) {
		draft, err := os.CreateTemp(filepath.Dir(file), ".draft-")
		if err != nil {
			return "", err
		}
		defer os.Remove(draft.Name())
		_, err = draft.WriteString(fresh + "\n")
		if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
			return "", err
		}
		if err := os.Link(draft.Name(), file); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	text, err := os.ReadFile(file)
	return strings.TrimSpace(string(text)), err
}

func openStore(ctx context.Context, cfg *configv1.Config, roots *x509.CertPool, logger *slog.Logger) (*store.Store, error) {
	r := cfg.Redis
	if r == nil {
		driver, err := boltstore.Open(storeFile(cfg))
		return &store.Store{Driver: driver}, err
	}
	o := redisstore.Options{
		Addrs: r.Addrs, MasterName: r.MasterName, Cluster: r.Mode == "cluster", Username: r.Username, Password: r.Password,
		Prefix: r.Prefix, Replicas: int(r.GetReplicas()), Logger: logger,
	}
	if r.Tls {
		o.TLS = &tls.Config{RootCAs: roots}
	}
	driver, err := redisstore.Open(ctx, o)
	return &store.Store{Driver: driver}, err
}

func (s *Server) openAudit(db *store.Store) (*audit.Log, error) {
	cfg := s.options.Config.Audit
	var out io.Writer = os.Stdout
	if cfg.File != config.StandardOutput {
		file := &lumberjack.Logger{Filename: cfg.File, MaxSize: 100, MaxBackups: int(cfg.GetKeepFiles())}
		if _, err := file.Write(nil); err != nil {
			return nil, fmt.Errorf("audit.file: %w", err)
		}
		out, s.closers = file, append(s.closers, file.Close)
	}
	log := audit.New(db, cfg.Retention.AsDuration(), out, s.options.Logger)
	s.closers = append(s.closers, log.Close)
	return log, nil
}
