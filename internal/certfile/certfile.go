// Package certfile serves a TLS certificate from files that may be renewed.
package certfile

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// Interval is how long a renewal can go unnoticed.
const Interval = time.Minute

// Config returns a server's configuration. A handshake reads the files again
// if that is due, and keeps the old certificate if they are unusable.
func Config(certFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	current, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	var mu sync.Mutex
	read := time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) >= Interval {
			read = time.Now()
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err != nil {
				logger.Error("cannot reload the certificate", "error", err)
			} else {
				current = renewed
			}
		}
		return new(current), nil
	}}, nil
}
