package token

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/maypok86/otter/v2"
)

// The errors of [Verifier.Verify]. Their words are safe to show the caller.
var (
	ErrMalformed = errors.New("the token is not an access token from this issuer")
	ErrTooLarge  = errors.New("the token is larger than the limit of 16 KiB")
	ErrSignature = errors.New("the token is not signed by a current key")
	ErrExpired   = errors.New("the token has expired")
)

// Keys is a set of public keys by id. It is never changed.
type Keys map[string]jose.JSONWebKey

// ParseKeys reads emas's own JWK Set.
func ParseKeys(jwks []byte) (Keys, error) {
	var set jose.JSONWebKeySet
	if err := json.Unmarshal(jwks, &set); err != nil {
		return nil, fmt.Errorf("read the signing keys: %w", err)
	}
	keys := Keys{}
	for _, key := range set.Keys {
		keys[key.KeyID] = key
	}
	return keys, nil
}

// Open checks that raw is a JWT of that typ signed by one of the keys, and
// returns its payload and the key's id.
func (keys Keys) Open(typ, raw string) (payload []byte, keyID string, err error) {
	if len(raw) > MaxSize {
		return nil, "", ErrTooLarge
	}
	jws, err := jose.ParseSignedCompact(raw, []jose.SignatureAlgorithm{ES256, RS256})
	if err != nil {
		return nil, "", ErrMalformed
	}
	header := jws.Signatures[0].Protected
	if header.ExtraHeaders[jose.HeaderType] != typ {
		return nil, "", ErrMalformed
	}
	key, ok := keys[header.KeyID]
	if !ok || key.Algorithm != header.Algorithm {
		return nil, "", ErrSignature
	}
	if payload, err = jws.Verify(key.Key); err != nil {
		return nil, "", ErrSignature
	}
	return payload, header.KeyID, nil
}

const rememberedTokens = 50_000

// A Verifier checks access tokens. It remembers only that a signature was
// good, so a token seen before costs a hash, and nothing else can go stale.
type Verifier struct {
	issuer string
	seen   *otter.Cache[[sha256.Size]byte, *verified]
}

type verified struct {
	claims Claims
	keyID  string
}

// NewVerifier returns a verifier of that issuer's tokens.
func NewVerifier(issuer string) *Verifier {
	return &Verifier{issuer, otter.Must(&otter.Options[[sha256.Size]byte, *verified]{MaximumSize: rememberedTokens})}
}

// Verify checks a token's signature, issuer and expiry. The caller checks the
// audience and revocations, and must not change the claims.
func (v *Verifier) Verify(raw string, keys Keys, now time.Time) (*Claims, error) {
	digest := sha256.Sum256([]byte(raw))
	t, ok := v.seen.GetIfPresent(digest)
	if !ok {
		payload, keyID, err := keys.Open(AccessType, raw)
		if err != nil {
			return nil, err
		}
		t = &verified{keyID: keyID}
		if json.Unmarshal(payload, &t.claims) != nil || t.claims.Issuer != v.issuer || t.claims.Subject == "" {
			return nil, ErrMalformed
		}
		v.seen.Set(digest, t)
	}
	if _, current := keys[t.keyID]; !current {
		return nil, ErrSignature
	}
	if now.Unix() >= t.claims.Expires {
		return nil, ErrExpired
	}
	return &t.claims, nil
}
