package keys

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/token"
)

// A Ring is the keys of one deployment. It is never changed.
type Ring struct {
	*Sealer
	JWKS   []byte // the public keys, as they are published
	Public token.Keys
	// UnderNext is set if the next master key seals the ring.
	UnderNext bool

	stored storedRing
	pairs  []pair // one for each of stored.Pairs
}

type pair struct {
	es256, rs256 *token.Signer
}

type storedRing struct {
	Secret []byte       `json:"secret"`
	Pairs  []storedPair `json:"pairs"` // oldest first, and never empty
	// Former keys are kept for good, because audit checkpoints outlive them.
	Former []Key `json:"former,omitempty"`
}

// A storedPair is one key of each algorithm, in PKCS #8, which rotate together.
type storedPair struct {
	ES256 []byte    `json:"es256"`
	RS256 []byte    `json:"rs256"`
	From  time.Time `json:"from"`
}

// A Key is the public part of a signing key, and its place in the rotation.
type Key struct {
	JWK   jose.JSONWebKey `json:"jwk"`
	State string          `json:"state"`
	From  time.Time       `json:"from"`           // when it starts to sign
	Until time.Time       `json:"until,omitzero"` // when it stops being published, if that is known
}

// The states of a [Key].
const (
	Next      = "next"
	Signing   = "signing"
	Retiring  = "retiring"
	Retired   = "retired"
	Withdrawn = "withdrawn"
)

// OpenRing reads what [Generate] or [Draft.Seal] returned.
func OpenRing(master *Master, sealed []byte) (*Ring, error) {
	plain, underNext, err := master.open(sealed)
	if err != nil {
		return nil, err
	}
	ring := &Ring{Public: token.Keys{}, UnderNext: underNext}
	if err := json.Unmarshal(plain, &ring.stored); err != nil {
		return nil, fmt.Errorf("read the key ring: %w", err)
	}
	if ring.Sealer, err = newSealer(ring.stored.Secret); err != nil {
		return nil, err
	}
	var set jose.JSONWebKeySet
	for _, stored := range ring.stored.Pairs {
		p, err := stored.parse()
		if err != nil {
			return nil, err
		}
		ring.pairs, set.Keys = append(ring.pairs, p), append(set.Keys, p.es256.Public(), p.rs256.Public())
	}
	for _, public := range set.Keys {
		ring.Public[public.KeyID] = public
	}
	ring.JWKS, err = json.Marshal(set)
	return ring, err
}

func (s storedPair) parse() (p pair, err error) {
	if p.es256, err = parseSigner(s.ES256); err == nil {
		p.rs256, err = parseSigner(s.RS256)
	}
	return p, err
}

func parseSigner(pkcs8 []byte) (*token.Signer, error) {
	private, err := x509.ParsePKCS8PrivateKey(pkcs8)
	if err != nil {
		return nil, fmt.Errorf("read a signing key: %w", err)
	}
	return token.NewSigner(private.(crypto.Signer))
}

// signing returns the pair in use at a time. Each replica changes over by its
// own clock, which is safe because both pairs are published for hours around then.
func (s *storedRing) signing(now time.Time) int {
	i := len(s.Pairs) - 1
	for i > 0 && now.Before(s.Pairs[i].From) {
		i--
	}
	return i
}

// Signer returns the key to sign with. An empty algorithm means ES256.
func (r *Ring) Signer(algorithm string) *token.Signer {
	p := r.pairs[r.stored.signing(time.Now())]
	if algorithm == token.RS256 {
		return p.rs256
	}
	return p.es256
}

// Keys describes the published keys and the former ES256 ones, oldest first.
func (r *Ring) Keys(now time.Time) []Key {
	all, signing := slices.Clone(r.stored.Former), r.stored.signing(now)
	for i, p := range r.pairs {
		state := Signing
		if i < signing {
			state = Retiring
		} else if i > signing {
			state = Next
		}
		for _, signer := range []*token.Signer{p.es256, p.rs256} {
			all = append(all, Key{signer.Public(), state, r.stored.Pairs[i].From, r.stored.publishedUntil(i)})
		}
	}
	return all
}

// AuditJWKS returns every key that can have signed a checkpoint, as a JWK Set.
func (r *Ring) AuditJWKS() ([]byte, error) {
	var set jose.JSONWebKeySet
	for _, key := range r.Keys(time.Now()) {
		if key.JWK.Algorithm == token.ES256 {
			set.Keys = append(set.Keys, key.JWK)
		}
	}
	return json.Marshal(set)
}
