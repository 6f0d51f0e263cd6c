// Package dpop checks proofs of possession (RFC 9449), for the token endpoint and for guards.
package dpop

import (
	"crypto"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/uri"
)

// Header is the request header that carries a proof.
const Header = "Dpop"

// Window is how far from now a proof's iat may be.
const Window = time.Minute

// A Proof is a valid proof, which may have been seen before.
type Proof struct {
	Thumbprint string `json:"-"` // of its key

	ID        string  `json:"jti"`
	Method    string  `json:"htm"`
	URL       string  `json:"htu"`
	IssuedAt  float64 `json:"iat"`
	TokenHash string  `json:"ath"`
}

// Expires is when the proof stops being accepted.
func (p *Proof) Expires() time.Time { return time.Unix(int64(p.IssuedAt), 0).Add(Window) }

// Verify checks the one proof in a request's headers, for that method and URL
// and, unless it is empty, that access token. Its errors are safe to show.
func Verify(h http.Header, method, url, accessToken string) (*Proof, error) {
	if len(h[Header]) != 1 {
		return nil, errors.New("the request needs exactly one DPoP header")
	}
	t, err := jwks.Parse(h[Header][0])
	if errors.Is(err, jwks.ErrTooLarge) {
		return nil, errors.New("the DPoP proof is larger than the limit of 16 KiB")
	} else if err != nil || t.Type() != "dpop+jwt" {
		return nil, errors.New("the DPoP proof is not a JWT of typ dpop+jwt with an asymmetric algorithm")
	}
	payload, key, err := t.VerifyEmbedded()
	if err != nil {
		return nil, errors.New("the DPoP proof is not signed by a public key in its header")
	}
	p := &Proof{}
	if json.Unmarshal(payload, p) != nil || p.ID == "" {
		return nil, errors.New("the DPoP proof's claims are malformed, or lack jti")
	}
	switch age := float64(time.Now().Unix()) - p.IssuedAt; {
	case p.Method != method || !sameURL(p.URL, url):
		return nil, errors.New("the DPoP proof's htm or htu is not that of this request")
	case age >= Window.Seconds() || -age > Window.Seconds():
		return nil, errors.New("the DPoP proof's iat is more than a minute from now")
	case accessToken != "" && p.TokenHash != TokenHash(accessToken):
		return nil, errors.New("the DPoP proof's ath is not the hash of the access token")
	}
	p.Thumbprint, err = Thumbprint(key)
	return p, err
}

// Thumbprint returns the jkt of a key.
func Thumbprint(key *jose.JSONWebKey) (string, error) {
	sum, err := key.Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(sum), err
}

// TokenHash returns the ath of an access token.
func TokenHash(accessToken string) string {
	sum := sha256.Sum256([]byte(accessToken))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func sameURL(a, b string) bool {
	key := func(url string) (string, error) {
		url, _, _ = strings.Cut(url, "?")
		return uri.ResourceKey(url)
	}
	keyA, errA := key(a)
	keyB, errB := key(b)
	return errA == nil && errB == nil && keyA == keyB
}

// Proofs are remembered in two generations, each as long as a proof can be
// accepted for. This many in one is far more than a guard verifies in that time.
const mostProofs = 4_000_000

// A Checker holds access tokens to their keys. It refuses a proof that it has
// seen before; another process's checker does not know of it. The zero value is ready.
type Checker struct {
	mu            sync.Mutex
	turned        time.Time
	recent, older map[[16]byte]struct{}
}

// Check requires a token that is bound to the key with that thumbprint to come
// under the DPoP scheme with a new proof, and one that is not to come as Bearer.
func (c *Checker) Check(h http.Header, scheme, method, url, accessToken, thumbprint string) error {
	switch bound := thumbprint != ""; {
	case bound && !strings.EqualFold(scheme, "DPoP"), !bound && !strings.EqualFold(scheme, "Bearer"):
		return errors.New("a token that is bound to a key must be sent as DPoP, and any other as Bearer")
	case !bound:
		return nil
	}
	p, err := Verify(h, method, url, accessToken)
	switch {
	case err != nil:
		return err
	case p.Thumbprint != thumbprint:
		return errors.New("the DPoP proof is not signed by the key that the token is bound to")
	case !c.first(p):
		return errors.New("the DPoP proof has been used before")
	}
	return nil
}

func (c *Checker) first(p *Proof) bool {
	sum := sha256.Sum256([]byte(p.Thumbprint + p.ID))
	id := [16]byte(sum[:])
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.turned) > 2*Window {
		c.turned, c.older, c.recent = time.Now(), c.recent, map[[16]byte]struct{}{}
	}
	_, inRecent := c.recent[id]
	_, inOlder := c.older[id]
	if inRecent || inOlder || len(c.recent) >= mostProofs {
		return false
	}
	c.recent[id] = struct{}{}
	return true
}
