package jwks

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxSetBytes = 256 << 10
	maxKeys     = 100
	maxAttempts = 5 // signature checks that one token can cost
	minRSABits  = 2048
	maxRSABits  = 8192
)

// go-jose stops at 4096 bits, and its limit can be set only for the whole process.
func init() { jose.MaxRSAModulusBits = maxRSABits }

// ErrSignature means that no key in the set signed the token.
var ErrSignature = errors.New("the JWT's signature is not valid")

// errUnknownKey is the kind of ErrSignature that a newer set might cure.
var errUnknownKey = fmt.Errorf("%w: it matches no key in the key set", ErrSignature)

// A Set is one party's public signing keys.
type Set struct {
	keys []key
}

type key struct {
	id         string
	public     crypto.PublicKey
	algorithms []jose.SignatureAlgorithm
}

// ParseSet reads a JWK Set. It skips keys that are private, weak, of an unknown
// type or not for signing, and fails if that leaves none.
func ParseSet(data []byte) (*Set, error) {
	if len(data) > maxSetBytes {
		return nil, errors.New("the key set is larger than 256 KiB")
	}
	var wire struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(data, &wire); err != nil {
		return nil, fmt.Errorf("the key set is malformed: %w", err)
	}
	if len(wire.Keys) > maxKeys {
		return nil, fmt.Errorf("the key set has more than %d keys", maxKeys)
	}
	var set Set
	for _, raw := range wire.Keys {
		if k, ok := parseKey(raw); ok {
			set.keys = append(set.keys, k)
		}
	}
	if len(set.keys) == 0 {
		return nil, errors.New("the key set has no public signing key; use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")
	}
	return &set, nil
}

func parseKey(raw jsontext.Value) (key, bool) {
	// go-jose ignores key_ops, and does arithmetic on a private key of any size.
	var members struct {
		Operations []string       `json:"key_ops"`
		Private    jsontext.Value `json:"d"`
	}
	if json.Unmarshal(raw, &members) != nil || members.Private != nil {
		return key{}, false
	}
	if members.Operations != nil && !slices.Contains(members.Operations, "verify") {
		return key{}, false
	}
	var jwk jose.JSONWebKey
	if jwk.UnmarshalJSON(raw) != nil || jwk.Use != "" && jwk.Use != "sig" {
		return key{}, false
	}
	suited := algorithmsFor(jwk.Key)
	if named := jose.SignatureAlgorithm(jwk.Algorithm); named != "" {
		if !slices.Contains(suited, named) {
			return key{}, false
		}
		suited = []jose.SignatureAlgorithm{named}
	}
	return key{id: jwk.KeyID, public: jwk.Key, algorithms: suited}, len(suited) > 0
}

func algorithmsFor(public crypto.PublicKey) []jose.SignatureAlgorithm {
	switch k := public.(type) {
	case *rsa.PublicKey:
		if bits := k.N.BitLen(); bits >= minRSABits && bits <= maxRSABits {
			return rsaAlgorithms
		}
	case *ecdsa.PublicKey:
		switch k.Curve {
		case elliptic.P256():
			return []jose.SignatureAlgorithm{jose.ES256}
		case elliptic.P384():
			return []jose.SignatureAlgorithm{jose.ES384}
		case elliptic.P521():
			return []jose.SignatureAlgorithm{jose.ES512}
		}
	case ed25519.PublicKey:
		return []jose.SignatureAlgorithm{jose.EdDSA}
	}
	return nil
}

// Verify returns the token's payload if the key that its kid names signed it.
// With no kid, it tries the first few keys that suit the algorithm. Every error
// wraps [ErrSignature].
func (s *Set) Verify(t *Token) ([]byte, error) {
	kid, algorithm := t.header.KeyID, jose.SignatureAlgorithm(t.header.Algorithm)
	attempts := 0
	for _, k := range s.keys {
		if kid != "" && k.id != kid || !slices.Contains(k.algorithms, algorithm) {
			continue
		}
		if payload, err := t.jws.Verify(k.public); err == nil {
			return payload, nil
		}
		if attempts++; attempts == maxAttempts {
			break
		}
	}
	if kid == "" || attempts == 0 {
		return nil, errUnknownKey
	}
	return nil, ErrSignature
}
