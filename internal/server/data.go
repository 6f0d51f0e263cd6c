package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/emas/emas/internal/privatefile"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	"github.com/emas/emas/internal/store/redisstore"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func storeFile(cfg *configv1.Config) string { return filepath.Join(cfg.DataDir, "emas.db") }

func exists(file string) bool {
	_, err := os.Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

// secretFile returns what the file holds, first writing fresh to it if it does
// not exist.
func secretFile(file, fresh string) (string, error) {
	if !exists(file) {
		if err := privatefile.Create(file, []byte(fresh+"\n")); err != nil && !errors.Is(err, fs.ErrExist) {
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
		SentinelUsername: r.SentinelUsername, SentinelPassword: r.SentinelPassword,
		Prefix: r.Prefix, Replicas: int(r.GetReplicas()), Logger: logger,
	}
	if r.Tls {
		o.TLS = &tls.Config{RootCAs: roots}
	}
	driver, err := redisstore.Open(ctx, o)
	return &store.Store{Driver: driver}, err
}
