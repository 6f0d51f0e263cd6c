package jwks

import (
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/emas/emas/internal/safehttp"
)

// A keyHost serves a key set that asks to be cached for a week.
type keyHost struct {
	t     *testing.T
	url   string
	cache *Cache
	now   time.Time

	mu      sync.Mutex
	status  int
	body    []byte
	fetches int
}

func newKeyHost(t *testing.T, keys ...string) *keyHost {
	h := &keyHost{t: t, now: time.Now(), status: http.StatusOK, body: setOf(keys...)}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.fetches++
		w.Header().Set("Cache-Control", "max-age=604800")
		w.WriteHeader(h.status)
		_, _ = w.Write(h.body)
	}))
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	h.url = server.URL
	h.cache = newCache(safehttp.New(safehttp.Options{RootCAs: roots, AllowLoopback: true}), func() time.Time { return h.now })
	return h
}

func (h *keyHost) serve(status int, keys ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status, h.body = status, setOf(keys...)
}

// want verifies token once the given time has passed.
func (h *keyHost) want(after time.Duration, token *Token, want error, fetches int) {
	h.t.Helper()
	h.now = h.now.Add(after)
	payload, err := h.cache.Verify(h.t.Context(), h.url, token)
	h.mu.Lock()
	defer h.mu.Unlock()
	if !errors.Is(err, want) || (string(payload) == claims) != (err == nil) || h.fetches != fetches {
		h.t.Errorf("got %q, %v after %d fetches; want error %v after %d", payload, err, h.fetches, want, fetches)
	}
}

func TestCacheFollowsRollover(t *testing.T) {
	for name, kids := range map[string][3]string{"with ids": {"a", "b", "c"}, "without ids": {}} {
		t.Run(name, func(t *testing.T) {
			a, b, c := newKey(), newKey(), newKey()
			h := newKeyHost(t, publicJWK(a, kids[0]))
			h.want(0, sign(jose.ES256, a, kids[0]), nil, 1)
			h.serve(http.StatusOK, publicJWK(b, kids[1]))
			h.want(0, sign(jose.ES256, b, kids[1]), nil, 2)
			h.want(0, sign(jose.ES256, a, kids[0]), ErrSignature, 2)
			h.serve(http.StatusOK, publicJWK(c, kids[2]))
			h.want(59*time.Second, sign(jose.ES256, c, kids[2]), ErrSignature, 2)
			h.want(time.Second, sign(jose.ES256, c, kids[2]), nil, 3)
		})
	}
}

func TestCacheDropsAWithdrawnKeyWithinAnHour(t *testing.T) {
	key := newKey()
	token := sign(jose.ES256, key, "a")
	h := newKeyHost(t, publicJWK(key, "a"))
	h.want(0, token, nil, 1)
	h.serve(http.StatusOK)
	h.want(time.Hour-time.Second, token, nil, 1)
	h.now = h.now.Add(time.Second)
	if _, err := h.cache.Verify(t.Context(), h.url, token); err == nil || errors.Is(err, safehttp.ErrUnavailable) {
		t.Errorf("got error %v, want a refusal", err)
	}
}

func TestCacheThroughAnOutage(t *testing.T) {
	key := newKey()
	good, forged, unknown := sign(jose.ES256, key, "a"), sign(jose.ES256, newKey(), "a"), sign(jose.ES256, newKey(), "b")
	h := newKeyHost(t, publicJWK(key, "a"))
	h.want(0, good, nil, 1)
	h.serve(http.StatusServiceUnavailable)
	h.want(0, forged, ErrSignature, 1)
	h.want(0, unknown, safehttp.ErrUnavailable, 2)
	h.want(0, good, nil, 2)
	h.want(24*time.Hour-time.Second, good, nil, 3)
	h.want(0, forged, ErrSignature, 3)
	h.want(time.Second, good, safehttp.ErrUnavailable, 3)
	h.serve(http.StatusOK, publicJWK(key, "a"))
	h.want(time.Minute, good, nil, 4)
}

func TestCacheUsesTheGuards(t *testing.T) {
	key := newKey()
	h := newKeyHost(t, publicJWK(key, "a"))
	h.cache = NewCache(safehttp.New(safehttp.Options{}))
	h.want(0, sign(jose.ES256, key, "a"), safehttp.ErrRefused, 0)
}
