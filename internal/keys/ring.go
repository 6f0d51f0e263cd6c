package keys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
)

const ringPurpose = "key ring"

// A Ring is the keys of one deployment. It is never changed.
type Ring struct {
	*Sealer
	JWKS   []byte // the public keys, as they are published
	Public token.Keys

	signers map[string]*token.Signer // by algorithm
}

type storedRing struct {
	Secret  []byte      `json:"secret"`
	Signing []storedKey `json:"signing"`
}

type storedKey struct {
	PKCS8   []byte    `json:"pkcs8"`
	Created time.Time `json:"created"`
}

// Generate returns a new ring, sealed under the master key.
func Generate(master *Sealer) ([]byte, error) {
	ec, ecErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rs, rsErr := rsa.GenerateKey(rand.Reader, 2048)
	if err := errors.Join(ecErr, rsErr); err != nil {
		return nil, err
	}
	stored := storedRing{Secret: NewSecret()}
	for _, key := range []crypto.Signer{ec, rs} {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return nil, err
		}
		stored.Signing = append(stored.Signing, storedKey{der, time.Now()})
	}
	plain, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	return master.Seal(ringPurpose, plain), nil
}

// OpenRing reads what [Generate] returned.
func OpenRing(master *Sealer, sealed []byte) (*Ring, error) {
	plain, err := master.Open(ringPurpose, sealed)
	if err != nil {
		return nil, errors.New("the master key is not the one that this store was made with; restore master_key, or master.key in data_dir")
	}
	var stored storedRing
	if err := json.Unmarshal(plain, &stored); err != nil {
		return nil, fmt.Errorf("read the key ring: %w", err)
	}
	ring := &Ring{Public: token.Keys{}, signers: map[string]*token.Signer{}}
	if ring.Sealer, err = newSealer(stored.Secret); err != nil {
		return nil, err
	}
	var set jose.JSONWebKeySet
	for _, key := range stored.Signing {
		private, err := x509.ParsePKCS8PrivateKey(key.PKCS8)
		if err != nil {
			return nil, fmt.Errorf("read a signing key: %w", err)
		}
		signer, err := token.NewSigner(private.(crypto.Signer))
		if err != nil {
			return nil, err
		}
		public := signer.Public()
		ring.signers[public.Algorithm], ring.Public[public.KeyID] = signer, public
		set.Keys = append(set.Keys, public)
	}
	ring.JWKS, err = json.Marshal(set)
	return ring, err
}

// Signer returns the key to sign with. An empty algorithm means ES256.
func (r *Ring) Signer(algorithm string) *token.Signer {
	if algorithm == "" {
		algorithm = token.ES256
	}
	return r.signers[algorithm]
}
