package emastest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/emas/emas/metadata"
)

// Proof returns a DPoP proof for the token endpoint, from a new key.
func (e *Env) Proof(jti string) string {
	e.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	e.Must(err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	e.Must(err)
	signed, err := signer.Sign(fmt.Appendf(nil, `{"jti":%q,"htm":"POST","htu":%q,"iat":%d}`, jti, e.Issuer+metadata.TokenPath, time.Now().Unix()))
	e.Must(err)
	compact, err := signed.CompactSerialize()
	e.Must(err)
	return compact
}
