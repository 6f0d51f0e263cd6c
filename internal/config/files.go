package config

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/emas/emas/internal/uri"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// AdminTokenFile is where the break-glass token is kept.
func AdminTokenFile(cfg *configv1.Config) string { return filepath.Join(cfg.DataDir, "admin.token") }

// AdminUsesTLS reports whether the admin listener does. On loopback it has no need to.
func AdminUsesTLS(cfg *configv1.Config) bool {
	host, _, _ := net.SplitHostPort(cfg.AdminListen)
	return cfg.Tls != nil && !uri.IsLoopback(host)
}

// RootCAs returns the authorities to trust, or nil for just the system's.
func RootCAs(cfg *configv1.Config) (*x509.CertPool, error) {
	file := cfg.Outbound.GetCaFile()
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("outbound.ca_file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("outbound.ca_file: %s holds no certificate in PEM", file)
	}
	return roots, nil
}
