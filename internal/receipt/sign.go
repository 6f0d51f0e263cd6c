package receipt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// Type is the typ header of a signed receipt, so that none passes for a token.
const Type = "emas-receipt+jwt"

// The public keys are kept for good, because receipts outlive a key's place in the ring.
const keySets store.Table[jose.JSONWebKeySet] = "receipt-keys"

// Keys returns every public key that has signed a receipt, as a JWK Set.
func (b Book) Keys(ctx context.Context) (string, error) {
	set, err := keySets.GetOrZero(b.Store.View(ctx), only)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(set)
	return string(text), err
}

// sign returns the signed form of a receipt, and seals it if it is final.
func (b Book) sign(tx *store.Tx, s *status) (string, error) {
	if s.sealed != "" {
		return s.sealed, nil
	}
	signer := b.Registry.Cached().Keys.Signer(token.ES256)
	set, err := keySets.GetOrZero(tx, only)
	if err != nil {
		return "", err
	}
	if public := signer.Public(); len(set.Key(public.KeyID)) == 0 {
		set.Keys = append(set.Keys, public)
		if err := keySets.Put(tx, only, set, time.Time{}); err != nil {
			return "", err
		}
	}
	payload, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(s.receipt)
	if err != nil {
		return "", err
	}
	signed, err := signer.SignJSON(Type, payload)
	if err != nil || !s.receipt.Final {
		return signed, err
	}
	return signed, b.seal(tx, s, payload, signed)
}

var errNotAReceipt = errors.New("that is not a signed receipt; `emas receipts show ID --signed` prints one")

func parse(signed string) (*jose.JSONWebSignature, error) {
	jws, err := jose.ParseSignedCompact(strings.TrimSpace(signed), []jose.SignatureAlgorithm{jose.ES256})
	if err != nil || jws.Signatures[0].Protected.ExtraHeaders[jose.HeaderType] != Type {
		return nil, errNotAReceipt
	}
	return jws, nil
}

func decode(payload []byte) (*adminv1.Receipt, error) {
	r := &adminv1.Receipt{}
	return r, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(payload, r)
}

// Verify returns a signed receipt if a key in the JWK Set signed it.
func Verify(signed, jwks string) (*adminv1.Receipt, error) {
	var keys jose.JSONWebKeySet
	if json.Unmarshal([]byte(jwks), &keys) != nil {
		return nil, errors.New("the keys are not a JWK Set; `emas receipts keys` prints one")
	}
	jws, err := parse(signed)
	if err != nil {
		return nil, err
	}
	id := jws.Signatures[0].Protected.KeyID
	candidates := keys.Key(id)
	if len(candidates) == 0 {
		return nil, fmt.Errorf("the receipt names the key %.100q, which is not one of this deployment's", id)
	}
	payload, err := jws.Verify(candidates[0])
	if err != nil {
		return nil, errors.New("the signature does not hold: the receipt has been altered")
	}
	return decode(payload)
}
