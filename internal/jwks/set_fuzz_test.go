package jwks

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"strings"
	"testing"
)

// A set has only public keys that are strong, and that some algorithm suits.
func FuzzParseSet(f *testing.F) {
	f.Add(`{"keys":[{"kty":"OKP","crv":"Ed25519","x":"` + strings.Repeat("B", 42) + `A"},{"kty":"oct","k":"AAAA"}]}`)
	f.Add(`{"keys":[{"kty":"RSA","e":"AQAB","alg":"RS256","key_ops":["verify"],"n":"` + strings.Repeat("_", 344) + `"},null]}`)
	f.Fuzz(func(t *testing.T, text string) {
		set, err := ParseSet([]byte(text))
		if err != nil {
			return
		}
		for _, k := range set.keys {
			var sound bool
			switch public := k.public.(type) {
			case *rsa.PublicKey:
				sound = public.N.BitLen() >= 2048
			case *ecdsa.PublicKey:
				_, err := public.ECDH()
				sound = err == nil
			case ed25519.PublicKey:
				sound = len(public) == ed25519.PublicKeySize
			}
			if !sound || len(k.algorithms) == 0 {
				t.Errorf("%q gives %v", text, k)
			}
		}
	})
}
