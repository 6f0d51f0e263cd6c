package sandbox

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/emas/emas/internal/safehttp"
)

// A Web stands in for every host that emas fetches from. It is one TLS server
// on loopback with its own certificate authority, and every name resolves to it.
type Web struct {
	URL    string // its own address, with https
	CAFile string

	server *http.Server
	ca     *x509.Certificate
	key    *ecdsa.PrivateKey

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	requests map[string]int
}

func startWeb(caFile string) (*Web, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	w := &Web{CAFile: caFile, key: key, handlers: map[string]http.HandlerFunc{}, requests: map[string]int{}}
	der, err := w.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "emas sandbox"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	if w.ca, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600); err != nil {
		return nil, err
	}
	l, err := listen()
	if err != nil {
		return nil, err
	}
	w.URL = "https://" + l.Addr().String()
	w.server = &http.Server{
		Handler: http.HandlerFunc(w.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return w.Certificate(cmp.Or(hello.ServerName, "localhost"))
		}},
	}
	go func() { _ = w.server.ServeTLS(l, "", "") }()
	return w, nil
}

func (w *Web) sign(template *x509.Certificate) ([]byte, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	return x509.CreateCertificate(rand.Reader, template, cmp.Or(w.ca, template), w.key.Public(), w.key)
}

// Certificate returns one for the name and for 127.0.0.1.
func (w *Web) Certificate(name string) (*tls.Certificate, error) {
	der, err := w.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: w.key}, err
}

func (w *Web) close() { _ = w.server.Close() }

func (w *Web) serve(out http.ResponseWriter, r *http.Request) {
	url := "https://" + r.Host + r.URL.Path
	w.mu.Lock()
	handler := w.handlers[url]
	w.requests[url]++
	w.mu.Unlock()
	if handler == nil {
		http.Error(out, "this host is unavailable", http.StatusServiceUnavailable)
		return
	}
	handler(out, r)
}

// Handle answers requests for an https URL. Any other gets 503, as does this one if handler is nil.
func (w *Web) Handle(url string, handler http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handlers[url] = handler
}

// Publish serves a JSON document at an https URL.
func (w *Web) Publish(url, document string) {
	w.Handle(url, func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(out, document)
	})
}

// Requests returns how often a URL has been asked for.
func (w *Web) Requests(url string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests[url]
}

// capture keeps all of emas's outbound requests on loopback.
func (w *Web) capture(o *safehttp.Options) {
	o.Proxy, o.Resolver = nil, loopbackResolver{}
	o.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(addr)
		if addr = net.JoinHostPort("127.0.0.1", port); port == "443" {
			addr = strings.TrimPrefix(w.URL, "https://")
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
}

type loopbackResolver struct{}

func (loopbackResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, nil
}
