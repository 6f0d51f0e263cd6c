package probe

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/emas/emas/internal/dpop"
)

// A Key proves possession of a token. The zero Key sends it as a bearer token.
type Key struct {
	Thumbprint string
	signer     jose.Signer
}

// NewKey returns a new DPoP key if the server needs one.
func NewKey(needed bool) (k Key, err error) {
	if !needed {
		return k, nil
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return k, err
	}
	if k.Thumbprint, err = dpop.Thumbprint(&jose.JSONWebKey{Key: private.Public()}); err != nil {
		return k, err
	}
	k.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	return k, err
}

// Present returns the credential that sends a token.
func (k Key) Present(token string) Credential {
	return func(r *http.Request) error {
		if k.signer == nil {
			r.Header.Set("Authorization", "Bearer "+token)
			return nil
		}
		proof, err := jwt.Signed(k.signer).Claims(jwt.Claims{ID: rand.Text(), IssuedAt: jwt.NewNumericDate(time.Now())}).Claims(struct {
			Method    string `json:"htm"`
			URL       string `json:"htu"`
			TokenHash string `json:"ath"`
		}{r.Method, r.URL.String(), dpop.TokenHash(token)}).Serialize()
		r.Header.Set("Authorization", "DPoP "+token)
		r.Header.Set(dpop.Header, proof)
		return err
	}
}
