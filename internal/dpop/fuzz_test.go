package dpop_test

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/emas/emas/internal/dpop"
)

// Anyone can sign a proof, so its claims are a stranger's text.
func FuzzVerify(f *testing.F) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"))
	if err != nil {
		f.Fatal(err)
	}
	verify := func(claims string) (*dpop.Proof, error) {
		signed, _ := signer.Sign([]byte(claims)) // any bytes can be signed
		compact, _ := signed.CompactSerialize()
		return dpop.Verify(http.Header{dpop.Header: {compact}}, http.MethodPost, "https://auth.example/token", "")
	}
	good := fmt.Sprintf(`{"jti":"1","htm":"POST","htu":"https://auth.example/token","iat":%d}`, time.Now().Unix())
	if _, err := verify(good); err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Add(`{"jti":"1","htm":"POST","htu":"https://auth.example/token","iat":1e300}`)
	f.Fuzz(func(t *testing.T, claims string) {
		if p, err := verify(claims); err == nil && (p.ID == "" || p.Method != http.MethodPost || time.Until(p.Expires()).Abs() > 3*dpop.Window) {
			t.Errorf("%s was accepted", claims)
		}
	})
}
