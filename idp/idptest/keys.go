package idptest

import (
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// RSA keys are slow to make, so the process makes a few and hands them out in
// turn, under new ids. Providers started one after the other have different keys.
var (
	keyPool     = [...]func() *rsa.PrivateKey{lazyKey(), lazyKey(), lazyKey()}
	keysHandled atomic.Uint32
)

func lazyKey() func() *rsa.PrivateKey {
	return sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
}

// must is for calls that only a bug in this package can fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic("idptest: " + err.Error())
	}
	return value
}

type signingKey struct {
	id      string
	private *rsa.PrivateKey
}

func nextKey() signingKey {
	return signingKey{rand.Text(), keyPool[(keysHandled.Add(1)-1)%uint32(len(keyPool))]()}
}

func firstKey(opts Options) signingKey {
	if opts.Flavor == Entra && !opts.CustomSigningKey {
		return signingKey{"shared-by-all-tenants", keyPool[0]()}
	}
	return nextKey()
}

// RotateKeys signs with a new key from now on, and still publishes the old ones.
func (p *IdP) RotateKeys() {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := nextKey()
	for key.private == p.keys[len(p.keys)-1].private {
		key = nextKey()
	}
	p.keys = append(p.keys, key)
}

// WithdrawOldKeys publishes only the current key, as after a compromise.
func (p *IdP) WithdrawOldKeys() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = p.keys[len(p.keys)-1:]
}

// Sign returns a JWT of the claims, signed RS256 with the current key. The
// header has typ unless that is empty.
func (p *IdP) Sign(typ string, claims []byte) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sign(typ, claims)
}

func (p *IdP) sign(typ string, claims []byte) string {
	key := p.keys[len(p.keys)-1]
	options := new(jose.SignerOptions).WithHeader("kid", key.id)
	if typ != "" {
		options.WithType(jose.ContentType(typ))
	}
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key.private}, options))
	return must(must(signer.Sign(claims)).CompactSerialize())
}

func (p *IdP) serveKeys(w http.ResponseWriter, r *http.Request) {
	keys := p.keys
	if p.opts.CustomSigningKey && r.FormValue("appid") != p.clientID {
		keys = []signingKey{firstKey(Options{Flavor: Entra})}
	}
	var published []jsontext.Value
	for _, key := range keys {
		var jwk object
		public := jose.JSONWebKey{Key: &key.private.PublicKey, KeyID: key.id, Use: "sig"}
		if err := json.Unmarshal(must(public.MarshalJSON()), &jwk); err != nil {
			panic(err)
		}
		if p.opts.Flavor == Entra {
			set(jwk, "issuer", p.discoveredIssuer(r))
		} else {
			set(jwk, "alg", "RS256")
		}
		published = append(published, jwk.encode())
	}
	if p.opts.Flavor == Okta {
		w.Header().Set("Cache-Control", "max-age=1800, must-revalidate")
	}
	body := object{}
	set(body, "keys", published)
	body.write(w, http.StatusOK)
}
