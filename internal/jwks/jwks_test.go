package jwks

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

const claims = `{"iss":"client"}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func encode(key jose.JSONWebKey) string { return string(must(key.MarshalJSON())) }

func publicJWK(key crypto.Signer, kid string) string {
	return encode(jose.JSONWebKey{Key: key.Public(), KeyID: kid})
}

// with adds members to a JSON object.
func with(object, members string) string { return "{" + members + "," + object[1:] }

func setOf(keys ...string) []byte { return []byte(`{"keys":[` + strings.Join(keys, ",") + `]}`) }

func sign(algorithm jose.SignatureAlgorithm, key crypto.Signer, kid string) *Token {
	signingKey := jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: kid}}
	signer := must(jose.NewSigner(signingKey, &jose.SignerOptions{EmbedJWK: kid == ""}))
	return must(Parse(must(must(signer.Sign([]byte(claims))).CompactSerialize())))
}

func unsigned(header, payload string) string {
	b64 := base64.RawURLEncoding.EncodeToString
	return b64([]byte(header)) + "." + b64([]byte(payload)) + ".c2ln"
}

func TestParse(t *testing.T) {
	for header, typ := range map[string]string{
		`{"alg":"ES256","typ":"oauth-id-jag+jwt"}`: "oauth-id-jag+jwt",
		`{"alg":"ES256"}`:                          "",
	} {
		token := must(Parse(unsigned(header, claims)))
		if token.Type() != typ || string(token.Unverified()) != claims {
			t.Errorf("%s: got type %q and payload %s", header, token.Type(), token.Unverified())
		}
	}
}

func TestParseRefuses(t *testing.T) {
	good := unsigned(`{"alg":"ES256"}`, claims)
	for _, test := range []struct{ name, raw, want string }{
		{"empty", "", "compact form"},
		{"too large", unsigned(`{"alg":"ES256"}`, strings.Repeat("a", 12<<10)), "16 KiB"},
		{"JSON form", must(jose.ParseSignedCompact(good, algorithms)).FullSerialize(), "compact form"},
		{"encrypted", good + ".a.b", "compact form"},
		{"duplicate header", unsigned(`{"alg":"none","alg":"ES256"}`, claims), "compact form"},
		{"none", unsigned(`{"alg":"none"}`, claims), "must be signed with"},
		{"symmetric", unsigned(`{"alg":"HS256"}`, claims), "must be signed with"},
		{"no algorithm", unsigned(`{}`, claims), "must be signed with"},
		{"crit", unsigned(`{"alg":"ES256","crit":["exp"],"exp":1}`, claims), "crit"},
		{"empty crit", unsigned(`{"alg":"ES256","crit":[]}`, claims), "crit"},
		{"unencoded payload", unsigned(`{"alg":"ES256","b64":false}`, claims), "b64"},
	} {
		if _, err := Parse(test.raw); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got error %v, want %q", test.name, err, test.want)
		}
	}
}

func TestVerifyEveryAlgorithm(t *testing.T) {
	_, edKey, _ := ed25519.GenerateKey(nil)
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	keys := map[jose.SignatureAlgorithm]crypto.Signer{
		jose.RS256: rsaKey, jose.RS384: rsaKey, jose.RS512: rsaKey,
		jose.PS256: rsaKey, jose.PS384: rsaKey, jose.PS512: rsaKey,
		jose.ES256: newKey(),
		jose.ES384: must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		jose.ES512: must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		jose.EdDSA: edKey,
	}
	var published []string
	for algorithm, key := range keys {
		published = append(published, publicJWK(key, string(algorithm)))
	}
	set := must(ParseSet(setOf(published...)))
	for algorithm, key := range keys {
		for _, kid := range []string{string(algorithm), ""} {
			if payload, err := set.Verify(sign(algorithm, key, kid)); err != nil || string(payload) != claims {
				t.Errorf("%s with kid %q: got %s, %v", algorithm, kid, payload, err)
			}
		}
	}

	pinned := must(ParseSet(setOf(with(publicJWK(rsaKey, "k"), `"alg":"PS256","use":"sig","key_ops":["verify"]`))))
	for algorithm, want := range map[jose.SignatureAlgorithm]error{jose.PS256: nil, jose.RS256: ErrSignature} {
		if _, err := pinned.Verify(sign(algorithm, rsaKey, "k")); !errors.Is(err, want) {
			t.Errorf("%s against a key for PS256: got error %v, want %v", algorithm, err, want)
		}
	}
}

func TestVerifyChoosesKeys(t *testing.T) {
	var keys []crypto.Signer
	var published []string
	for i := range maxAttempts + 1 {
		keys = append(keys, newKey())
		published = append(published, publicJWK(keys[i], fmt.Sprint(i)))
	}
	set := must(ParseSet(setOf(published...)))
	for _, test := range []struct {
		name string
		key  crypto.Signer
		kid  string
		want error
	}{
		{"last key by its id", keys[maxAttempts], fmt.Sprint(maxAttempts), nil},
		{"no id, within the attempts", keys[maxAttempts-1], "", nil},
		{"no id, past the attempts", keys[maxAttempts], "", ErrSignature},
		{"another key's id", keys[0], "1", ErrSignature},
		{"unknown id", keys[0], "other", ErrSignature},
		{"a stranger's key, carried in the header", newKey(), "", ErrSignature},
	} {
		payload, err := set.Verify(sign(jose.ES256, test.key, test.kid))
		if !errors.Is(err, test.want) || (payload == nil) != (err != nil) {
			t.Errorf("%s: got %s, %v; want error %v", test.name, payload, err, test.want)
		}
	}
}

func rsaJWK(bits int) string {
	n := new(big.Int).SetBit(big.NewInt(1), bits-1, 1)
	return encode(jose.JSONWebKey{Key: &rsa.PublicKey{N: n, E: 65537}})
}

func TestParseSetSkipsUnusableKeys(t *testing.T) {
	key := newKey()
	for name, unusable := range map[string]string{
		"private":          encode(jose.JSONWebKey{Key: key}),
		"symmetric":        encode(jose.JSONWebKey{Key: make([]byte, 32)}),
		"encryption use":   with(publicJWK(key, ""), `"use":"enc"`),
		"encryption ops":   with(publicJWK(key, ""), `"key_ops":["deriveKey"]`),
		"unsuited alg":     with(publicJWK(key, ""), `"alg":"RS256"`),
		"small RSA":        rsaJWK(2047),
		"large RSA":        rsaJWK(8193),
		"unknown type":     `{"kty":"future"}`,
		"incomplete":       `{"kty":"EC","crv":"P-256"}`,
		"not even a key":   `7`,
		"nothing but null": `null`,
	} {
		if _, err := ParseSet(setOf(unusable)); err == nil {
			t.Errorf("%s: the key was accepted", name)
		}
		if set, err := ParseSet(setOf(unusable, rsaJWK(2048), rsaJWK(8192))); err != nil || len(set.keys) != 2 {
			t.Errorf("%s: the keys beside it were lost: %v", name, err)
		}
	}
}

func TestParseSetRefuses(t *testing.T) {
	good := publicJWK(newKey(), "")
	for want, data := range map[string][]byte{
		"malformed":             []byte(with(string(setOf(good)), `"keys":[]`)),
		"no public signing key": setOf(),
		"more than 100 keys":    setOf(slices.Repeat([]string{good}, 101)...),
		"larger than 256 KiB":   setOf(good + strings.Repeat(" ", 256<<10)),
	} {
		if _, err := ParseSet(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(setOf(publicJWK(newKey(), "k"), rsaJWK(2048)), `{"alg":"ES256","kid":"k"}`)
	f.Fuzz(func(t *testing.T, keys []byte, header string) {
		set, setErr := ParseSet(keys)
		token, tokenErr := Parse(unsigned(header, claims))
		if setErr != nil || tokenErr != nil {
			return
		}
		if _, err := set.Verify(token); !errors.Is(err, ErrSignature) {
			t.Errorf("a made-up signature gave error %v", err)
		}
	})
}
