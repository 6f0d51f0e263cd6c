// Package jwks verifies the signatures of JWTs from outside parties, against a
// key set that is given or one that is fetched. The claims are the caller's to
// check.
package jwks

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

const maxTokenBytes = 16 << 10

// ErrTooLarge means that a JWT was refused unread.
var ErrTooLarge = errors.New("the JWT is larger than 16 KiB")

var (
	rsaAlgorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512}
	algorithms    = slices.Concat(rsaAlgorithms, []jose.SignatureAlgorithm{jose.ES256, jose.ES384, jose.ES512, jose.EdDSA})
)

// A Token is a well-formed JWT whose signature has not been checked.
type Token struct {
	jws    *jose.JSONWebSignature
	header jose.Header
}

// Parse reads a JWT in compact form that names an asymmetric algorithm. Key URLs in
// its header are never used, and a key there only by [Token.VerifyEmbedded].
func Parse(raw string) (*Token, error) {
	if len(raw) > maxTokenBytes {
		return nil, ErrTooLarge
	}
	jws, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		// go-jose's errors can quote the token, so they go no further.
		if _, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
			return nil, fmt.Errorf("the JWT must be signed with one of %s", algorithms)
		}
		return nil, errors.New("the JWT is not a well-formed JWS in compact form")
	}
	header := jws.Signatures[0].Protected
	// go-jose would act on b64, which changes what is signed, even without crit.
	for _, name := range []jose.HeaderKey{"crit", "b64"} {
		if _, ok := header.ExtraHeaders[name]; ok {
			return nil, fmt.Errorf("the JWT has a %s header, which is not supported", name)
		}
	}
	return &Token{jws: jws, header: header}, nil
}

// Type returns the typ header as it was sent, or "" if there is none.
func (t *Token) Type() string {
	typ, _ := t.header.ExtraHeaders[jose.HeaderType].(string)
	return typ
}

// VerifyEmbedded returns the payload and the key if the public key in the
// token's own header signed it. That shows possession, and nothing else.
func (t *Token) VerifyEmbedded() ([]byte, *jose.JSONWebKey, error) {
	jwk := t.header.JSONWebKey
	if jwk == nil {
		return nil, nil, ErrSignature
	}
	own := Set{[]key{{id: t.header.KeyID, public: jwk.Key, algorithms: algorithmsFor(jwk.Key)}}}
	payload, err := own.Verify(t)
	return payload, jwk, err
}

// Unverified returns the payload, which anyone could have written. Use it only
// to choose whose keys to verify with.
func (t *Token) Unverified() []byte {
	return t.jws.UnsafePayloadWithoutVerification()
}
