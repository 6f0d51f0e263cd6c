package idp

import (
	"context"
	"crypto/rsa"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pquerna/cachecontrol/cacheobject"
)

// keyRetryPause is the least time between fetches that teach us nothing.
const keyRetryPause = time.Minute

// A keySet follows the provider's signing keys. Unlike oidc.RemoteKeySet it
// drops a withdrawn key, and tells an outage from a bad signature.
type keySet struct {
	cache *cache[[]jose.JSONWebKey]
	now   func() time.Time

	mu     sync.Mutex
	missed time.Time // when a fetch last failed to explain a signature
}

func newKeySet(discovery *cache[*metadata], e *endpoint, now func() time.Time) *keySet {
	type document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	fetch := func(ctx context.Context) ([]jose.JSONWebKey, time.Duration, error) {
		m, err := discovery.get(ctx)
		if err != nil {
			return nil, 0, err
		}
		set, header, err := getJSON[document](ctx, e, m.KeysURL, "")
		if err != nil {
			return nil, 0, err
		}
		var keys []jose.JSONWebKey
		for _, raw := range set.Keys {
			if key, ok := signingKey(raw, m.Issuer); ok {
				keys = append(keys, key)
			}
		}
		if len(keys) == 0 {
			return nil, 0, fmt.Errorf("%w: %s has no usable signing key", ErrUnavailable, m.KeysURL)
		}
		return keys, keyLifetime(header.Get("Cache-Control")), nil
	}
	return &keySet{cache: &cache[[]jose.JSONWebKey]{fetch: fetch, grace: documentGrace, now: now}, now: now}
}

// signingKey parses one key, so that a key of an unknown kind spoils no other.
func signingKey(raw jsontext.Value, issuer string) (jose.JSONWebKey, bool) {
	var key jose.JSONWebKey
	if key.UnmarshalJSON(raw) != nil || !key.IsPublic() || key.Use == "enc" {
		return key, false
	}
	if public, ok := key.Key.(*rsa.PublicKey); ok && (public.N.BitLen() < 2048 || public.N.BitLen() > 8192) {
		return key, false
	}
	// Entra says which issuer each key may sign for.
	var scope struct {
		Issuer string `json:"issuer"`
	}
	if json.Unmarshal(raw, &scope) != nil {
		return key, false
	}
	return key, scope.Issuer == "" || strings.Replace(scope.Issuer, "{tenantid}", entraTenant(issuer), 1) == issuer
}

func keyLifetime(cacheControl string) time.Duration {
	directives, err := cacheobject.ParseResponseCacheControl(cacheControl)
	switch {
	case err != nil:
		return documentLifetime
	case directives.NoStore || directives.NoCachePresent:
		return keyRetryPause
	case directives.MaxAge < 0:
		return documentLifetime
	}
	return min(max(time.Duration(directives.MaxAge)*time.Second, keyRetryPause), documentLifetime)
}

// signer returns the provider's key that signed jws. Keys roll without notice,
// so a signature that no known key explains brings a new fetch.
func (s *keySet) signer(ctx context.Context, jws *jose.JSONWebSignature) (jose.JSONWebKey, error) {
	keys, err := s.cache.get(ctx)
	if err != nil {
		return jose.JSONWebKey{}, err
	}
	if key, ok := findSigner(keys, jws); ok {
		return key, nil
	}
	s.mu.Lock()
	paused := s.now().Before(s.missed.Add(keyRetryPause))
	s.mu.Unlock()
	if !paused {
		if keys, err = s.cache.reload(ctx); err != nil {
			return jose.JSONWebKey{}, err
		}
		if key, ok := findSigner(keys, jws); ok {
			return key, nil
		}
		s.mu.Lock()
		s.missed = s.now()
		s.mu.Unlock()
	}
	return jose.JSONWebKey{}, fmt.Errorf("%w: no key that the provider publishes made the token's signature (kid %q)",
		ErrRefused, clip(jws.Signatures[0].Header.KeyID))
}

func findSigner(keys []jose.JSONWebKey, jws *jose.JSONWebSignature) (jose.JSONWebKey, bool) {
	id := jws.Signatures[0].Header.KeyID
	for _, key := range keys {
		if id != "" && id != key.KeyID {
			continue
		}
		if _, err := jws.Verify(key); err == nil {
			return key, true
		}
	}
	return jose.JSONWebKey{}, false
}
