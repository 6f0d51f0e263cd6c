package cimd

import (
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emas/emas/internal/safehttp"
)

func startHost(t *testing.T, handler http.HandlerFunc) (string, *safehttp.Client) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return server.URL, safehttp.New(safehttp.Options{RootCAs: roots, AllowLoopback: true})
}

func TestCacheKeepsADocumentForADayAndNothingStale(t *testing.T) {
	const redirect = "https://app.example/cb"
	var down atomic.Bool
	base, client := startHost(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Cache-Control", "max-age=604800")
		_, _ = w.Write(document("https://"+r.Host+r.URL.Path, `"redirect_uris":["`+redirect+`"]`))
	})
	now := time.Now()
	cache := newCache(client, func() time.Time { return now })
	id := base + "/client.json"

	doc, err := cache.Get(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	doc.RedirectURIs[0] = "changed by the caller"
	down.Store(true)
	now = now.Add(24*time.Hour - time.Second)
	if doc, err := cache.Get(t.Context(), id); err != nil || doc.RedirectURIs[0] != redirect {
		t.Errorf("within the day: got %+v, %v", doc, err)
	}
	now = now.Add(time.Second)
	if doc, err := cache.Get(t.Context(), id); doc != nil || !errors.Is(err, safehttp.ErrUnavailable) || errors.Is(err, ErrInvalid) {
		t.Errorf("after the day: got %+v, %v", doc, err)
	}
}

func TestCacheRefusalsAreInvalid(t *testing.T) {
	base, client := startHost(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/missing":
			http.NotFound(w, r)
		case "/moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case "/large":
			_, _ = w.Write(make([]byte, 64<<10+1))
		case "/copied":
			_, _ = w.Write(document(testID, `"a":1`))
		default:
			t.Errorf("fetched %s", r.URL)
		}
	})
	cache := NewCache(client)
	for path, want := range map[string]string{
		"/missing": "404", "/moved": "redirect", "/large": "larger than", "/copied": "not exactly", "/a/../b": ". or ..",
	} {
		doc, err := cache.Get(t.Context(), base+path)
		if doc != nil || !errors.Is(err, ErrInvalid) || errors.Is(err, safehttp.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %+v, %v; want %q", path, doc, err, want)
		}
	}
}
