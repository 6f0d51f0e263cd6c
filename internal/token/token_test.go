package token

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

func newKey(t *testing.T) (*Signer, Keys) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	signer, err := NewSigner(key)
	if err != nil {
		t.Fatal(err)
	}
	return signer, Keys{signer.Public().KeyID: signer.Public()}
}

func sign(t *testing.T, s *Signer, typ string, c Claims) string {
	payload, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	signed, err := s.SignJSON(typ, payload)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

// About one signature in 128 has an r or s with a leading zero byte.
func TestEverySignatureVerifiesWithGoJOSE(t *testing.T) {
	signer, keys := newKey(t)
	for i := range 1000 {
		if _, _, err := keys.Open(AccessType, sign(t, signer, AccessType, Claims{ID: fmt.Sprint(i)})); err != nil {
			t.Fatal(err)
		}
	}
}

func TestVerifierRefuses(t *testing.T) {
	signer, keys := newKey(t)
	stranger, otherKeys := newKey(t)
	now := time.Now()
	claims := Claims{Issuer: "https://a", Subject: "s", Expires: now.Unix() + 60}
	good := sign(t, signer, AccessType, claims)
	parts := strings.Split(good, ".")
	header := func(alg string) string {
		return b64.EncodeToString(fmt.Appendf(nil, `{"alg":%q,"kid":%q,"typ":"at+jwt"}`, alg, signer.Public().KeyID))
	}
	v := NewVerifier("https://a")
	if _, err := v.Verify(good, keys, now); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		raw  string
		keys Keys
		at   time.Time
		want error
	}{
		"remembered, but expired":   {good, keys, now.Add(time.Minute), ErrExpired},
		"remembered, key withdrawn": {good, otherKeys, now, ErrSignature},
		"another key":               {sign(t, stranger, AccessType, claims), keys, now, ErrSignature},
		"another payload":           {parts[0] + "." + b64.EncodeToString([]byte("{}")) + "." + parts[2], keys, now, ErrSignature},
		"another algorithm":         {header(RS256) + "." + parts[1] + "." + parts[2], keys, now, ErrSignature},
		"no algorithm":              {header("none") + "." + parts[1] + ".", keys, now, ErrMalformed},
		"another type":              {sign(t, signer, "JWT", claims), keys, now, ErrMalformed},
		"another issuer":            {sign(t, signer, AccessType, Claims{Issuer: "https://b", Subject: "s"}), keys, now, ErrMalformed},
		"nobody":                    {sign(t, signer, AccessType, Claims{Issuer: "https://a"}), keys, now, ErrMalformed},
		"too large":                 {sign(t, signer, AccessType, Claims{Issuer: "https://a", Subject: strings.Repeat("s", MaxSize)}), keys, now, ErrTooLarge},
	} {
		if _, err := v.Verify(c.raw, c.keys, c.at); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
