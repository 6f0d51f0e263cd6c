package token

import (
	"encoding/base64"
	"testing"
	"time"
)

func FuzzVerify(f *testing.F) {
	f.Add(`{"alg":"none","typ":"at+jwt"}`, `{"iss":"https://auth.example","exp":4102444800}`, "")
	f.Add(`{"alg":"ES256","typ":"at+jwt","kid":"k"}`, `{"iss":"https://auth.example","exp":4102444800}`, string(make([]byte, 64)))
	f.Fuzz(func(t *testing.T, header, claims, signature string) {
		signer, _ := newKey(t)
		encode := func(part string) string { return base64.RawURLEncoding.EncodeToString([]byte(part)) }
		raw := encode(header) + "." + encode(claims) + "." + encode(signature)
		if _, err := NewVerifier("https://auth.example").Verify(raw, Keys{"k": signer.Public()}, time.Now()); err == nil {
			t.Error("a token that nobody signed was accepted")
		}
	})
}
