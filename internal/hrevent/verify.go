package hrevent

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/emas/emas/internal/bearer"
)

const (
	bodyMark      = "{body}"
	timestampMark = "{timestamp}"

	standardTolerance = 5 * time.Minute
)

var (
	hashes   = map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New}
	decoders = map[string]func(string) ([]byte, error){
		"hex": hex.DecodeString, "base64": base64.RawStdEncoding.DecodeString, "base64url": base64.RawURLEncoding.DecodeString,
	}
)

// IsPing reports whether the body is the sender's test of the address.
func (s *Sender) IsPing(body []byte) bool { return slices.Contains(s.payload.Pings, string(body)) }

// Verify returns nil if a delivery is the sender's, and fresh. The error is for admins.
func (s *Sender) Verify(header http.Header, body []byte) error {
	switch s.kind {
	case typeBearer:
		if !bearer.Matches(header, s.secrets...) {
			return errors.New("the bearer token is missing or wrong")
		}
		return nil
	case typeStandard:
		return s.verifyStandard(header, body)
	}
	return s.verifyHMAC(header, body)
}

func (s *Sender) verifyStandard(header http.Header, body []byte) error {
	for _, secret := range s.secrets {
		verifier, err := standardwebhooks.NewWebhook(secret)
		if err == nil {
			err = verifier.Verify(body, header)
		}
		if !errors.Is(err, standardwebhooks.ErrNoMatchingSignature) {
			return err
		}
	}
	return standardwebhooks.ErrNoMatchingSignature
}

func (s *Sender) verifyHMAC(header http.Header, body []byte) error {
	cfg := s.signature
	timestamp := header.Get(cfg.TimestampHeader)
	if cfg.TimestampHeader != "" {
		tolerance := standardTolerance
		if cfg.Tolerance != nil {
			tolerance = cfg.Tolerance.AsDuration()
		}
		if sent := s.instant(timestamp); time.Since(sent).Abs() > tolerance {
			return fmt.Errorf("the %s header is not a time within %v of now", cfg.TimestampHeader, tolerance)
		}
	}
	before, after, _ := strings.Cut(cfg.Signed, bodyMark)
	for _, secret := range s.secrets {
		mac := hmac.New(hashes[cfg.Hash], []byte(secret))
		mac.Write([]byte(strings.ReplaceAll(before, timestampMark, timestamp)))
		mac.Write(body)
		mac.Write([]byte(strings.ReplaceAll(after, timestampMark, timestamp)))
		want := mac.Sum(nil)
		for text := range strings.FieldsFuncSeq(header.Get(cfg.Header), func(r rune) bool { return r == ',' || r == ' ' }) {
			got, err := decoders[cfg.Encoding](strings.TrimRight(strings.TrimPrefix(text, cfg.Prefix), "="))
			if err == nil && hmac.Equal(got, want) {
				return nil
			}
		}
	}
	return fmt.Errorf("the %s header has no signature that holds", cfg.Header)
}
