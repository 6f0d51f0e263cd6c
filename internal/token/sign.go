package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var b64 = base64.RawURLEncoding

// A Signer signs JWTs with one key. It writes the compact form itself, which
// takes half the time that a general JOSE signer does.
type Signer struct {
	key crypto.Signer
	jwk jose.JSONWebKey
}

// NewSigner takes a P-256 or RSA key. The key's id is its RFC 7638 thumbprint.
func NewSigner(key crypto.Signer) (*Signer, error) {
	jwk := jose.JSONWebKey{Key: key.Public(), Use: "sig", Algorithm: RS256}
	if _, ok := key.(*ecdsa.PrivateKey); ok {
		jwk.Algorithm = ES256
	}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	if err != nil {
		return nil, err
	}
	jwk.KeyID = b64.EncodeToString(thumbprint)
	return &Signer{key: key, jwk: jwk}, nil
}

// Public returns the public key, with its id and algorithm.
func (s *Signer) Public() jose.JSONWebKey { return s.jwk }

// Sign returns an access token.
func (s *Signer) Sign(c *Claims) (string, error) {
	payload, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	return s.SignJSON(AccessType, payload)
}

// SignJSON returns a JWT with the payload and a typ header, which must need no escaping.
func (s *Signer) SignJSON(typ string, payload []byte) (string, error) {
	header := `{"alg":"` + s.jwk.Algorithm + `","kid":"` + s.jwk.KeyID + `","typ":"` + typ + `"}`
	jwt := make([]byte, 0, b64.EncodedLen(len(header)+len(payload)+64)+4)
	jwt = append(b64.AppendEncode(jwt, []byte(header)), '.')
	jwt = b64.AppendEncode(jwt, payload)
	digest := sha256.Sum256(jwt)
	// With no source of randomness, ECDSA derives its nonce as RFC 6979 says.
	signature, err := s.key.Sign(nil, digest[:], crypto.SHA256)
	if err == nil && s.jwk.Algorithm == ES256 {
		signature, err = fixedWidth(signature)
	}
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	return string(b64.AppendEncode(append(jwt, '.'), signature)), nil
}

// fixedWidth turns an ASN.1 ECDSA signature into JOSE's r followed by s.
func fixedWidth(der cryptobyte.String) ([]byte, error) {
	var pair cryptobyte.String
	var r, s []byte
	if !der.ReadASN1(&pair, asn1.SEQUENCE) || !pair.ReadASN1Integer(&r) || !pair.ReadASN1Integer(&s) || len(r) > 32 || len(s) > 32 {
		return nil, errors.New("not a P-256 signature")
	}
	out := make([]byte, 64)
	copy(out[32-len(r):], r)
	copy(out[64-len(s):], s)
	return out, nil
}
