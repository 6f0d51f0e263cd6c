// Package keys holds emas's secrets. The master key stays outside the store
// and seals one [Ring]; the ring's keys sign tokens and seal everything else.
package keys

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

// ErrUnsealable means that data was sealed under another key, or for another purpose, or was altered.
var ErrUnsealable = errors.New("the sealed data does not open with this key")

// A Sealer encrypts and authenticates data under one 32-byte secret. A purpose
// binds data to its place, so that it cannot be moved to another.
type Sealer struct {
	aead   cipher.AEAD
	macKey []byte
}

// NewSecret returns 32 random bytes.
func NewSecret() []byte {
	secret := make([]byte, 32)
	rand.Read(secret)
	return secret
}

func newSealer(secret []byte) (*Sealer, error) {
	aead, err := chacha20poly1305.NewX(mac(secret, "seal"))
	return &Sealer{aead, mac(secret, "mac")}, err
}

func mac(key []byte, message string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(message))
	return h.Sum(nil)
}

// Seal encrypts plain.
func (s *Sealer) Seal(purpose string, plain []byte) []byte {
	nonce := make([]byte, s.aead.NonceSize())
	rand.Read(nonce)
	return s.aead.Seal(nonce, nonce, plain, []byte(purpose))
}

// Open is the inverse of Seal.
func (s *Sealer) Open(purpose string, sealed []byte) ([]byte, error) {
	if n := s.aead.NonceSize(); len(sealed) >= n {
		if plain, err := s.aead.Open(nil, sealed[:n], sealed[n:], []byte(purpose)); err == nil {
			return plain, nil
		}
	}
	return nil, ErrUnsealable
}

// MAC returns a URL-safe tag that only the holder of the key can make.
func (s *Sealer) MAC(purpose, message string) string {
	return base64.RawURLEncoding.EncodeToString(mac(s.macKey, purpose+"\x00"+message))
}
