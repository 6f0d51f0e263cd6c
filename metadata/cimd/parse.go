package cimd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/jwks"
	"github.com/emas/emas/internal/uri"
)

const (
	maxDocumentBytes = 64 << 10
	maxNameRunes     = 80
)

// ErrInvalid means that a client id has no acceptable document.
var ErrInvalid = errors.New("invalid client metadata document")

// Parse validates the document that was served at clientID. Every error wraps
// [ErrInvalid].
func Parse(clientID string, body []byte) (*Document, error) {
	doc, err := parse(clientID, body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return doc, nil
}

func parse(clientID string, body []byte) (*Document, error) {
	if err := checkID(clientID); err != nil {
		return nil, err
	}
	if len(body) > maxDocumentBytes {
		return nil, errors.New("it is larger than 64 KiB")
	}
	var wire struct {
		wireDocument
		Secret       jsontext.Value `json:"client_secret"`
		SecretExpiry jsontext.Value `json:"client_secret_expires_at"`
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return nil, err
	}
	if wire.ClientID != clientID {
		return nil, fmt.Errorf("its client_id %.200q is not exactly the URL that serves it", wire.ClientID)
	}
	if isSet(wire.Secret) || isSet(wire.SecretExpiry) {
		return nil, errors.New("it has client_secret or client_secret_expires_at; a public document can hold no secret")
	}
	doc := &Document{
		ClientID:   clientID,
		Name:       cmp.Or(displayName(wire.Name), displayName(uri.Host(clientID))),
		GrantTypes: wire.GrantTypes,
		JWKSURI:    wire.JWKSURI,
	}
	if len(doc.GrantTypes) == 0 {
		doc.GrantTypes = []string{authorizationCode} // RFC 7591, section 2
	}
	if isSet(wire.JWKS) {
		doc.JWKS = wire.JWKS
	}
	var err error
	if doc.RedirectURIs, err = webRedirects(wire.RedirectURIs); err != nil {
		return nil, err
	}
	if doc.AuthMethods, err = usableAuthMethods(wire.AuthMethod, wire.AuthMethods); err != nil {
		return nil, err
	}
	if err := doc.checkKeys(); err != nil {
		return nil, err
	}
	return doc, nil
}

func checkID(clientID string) error {
	if err := uri.CheckDocumentID(clientID); err != nil {
		return fmt.Errorf("the client id %.200q %w", clientID, err)
	}
	return nil
}

func isSet(member jsontext.Value) bool {
	return member != nil && member.Kind() != 'n'
}

// displayName drops what could hide or reorder text on a consent page.
func displayName(claimed string) string {
	visible := strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point):
			return -1
		}
		return r
	}, claimed)
	name := []rune(strings.Join(strings.Fields(visible), " "))
	return strings.TrimSpace(string(name[:min(len(name), maxNameRunes)]))
}

// webRedirects drops redirects to private schemes. Any app can claim one, so only
// an admin may register it; the client's other redirects still work.
func webRedirects(listed []string) ([]string, error) {
	var kept []string
	for _, redirect := range listed {
		if err := uri.CheckRedirect(redirect); err != nil {
			return nil, fmt.Errorf("the redirect %.200q %w", redirect, err)
		}
		if _, err := uri.ParseSecure(redirect); err == nil {
			kept = append(kept, redirect)
		}
	}
	return kept, nil
}

func usableAuthMethods(preferred string, supported []string) ([]string, error) {
	named := supported
	if preferred != "" {
		named = append([]string{preferred}, supported...)
	}
	if len(named) == 0 {
		return []string{AuthNone}, nil
	}
	var usable []string
	for _, method := range named {
		switch {
		case strings.HasPrefix(method, "client_secret"):
			return nil, fmt.Errorf("the authentication method %.50q needs a shared secret; use none or private_key_jwt", method)
		case method == AuthNone, method == AuthPrivateKeyJWT:
			usable = append(usable, method)
		}
	}
	// Falling back to none would let anyone act as a client that asked for more.
	if len(usable) == 0 {
		return nil, errors.New("it names no supported authentication method; use none or private_key_jwt")
	}
	return sortedSet(usable), nil
}

func (d *Document) checkKeys() error {
	signs := slices.Contains(d.AuthMethods, AuthPrivateKeyJWT)
	switch {
	case d.JWKSURI != "" && d.JWKS != nil:
		return errors.New("it has both jwks and jwks_uri; keep one")
	case d.JWKSURI != "":
		u, err := uri.ParseSecure(d.JWKSURI)
		if err != nil || u.Scheme != "https" {
			return fmt.Errorf("its jwks_uri %.200q must be an https URL, with no user name or fragment", d.JWKSURI)
		}
	case d.JWKS != nil:
		if err := checkPublic(d.JWKS); err != nil || !signs {
			return err
		}
		_, err := jwks.ParseSet(d.JWKS)
		return err
	case signs:
		return errors.New("it uses private_key_jwt but has neither jwks nor jwks_uri")
	}
	return nil
}

// checkPublic refuses a key set that holds any secret, even in a key that would
// go unused: its owner has published something by mistake.
func checkPublic(set jsontext.Value) error {
	var wire struct {
		Keys []map[string]jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(set, &wire); err != nil {
		return fmt.Errorf("its jwks is malformed: %w", err)
	}
	for _, key := range wire.Keys {
		for _, secret := range []string{"d", "p", "q", "dp", "dq", "qi", "oth", "k", "priv"} {
			if _, ok := key[secret]; ok {
				return errors.New("its jwks holds a private or symmetric key; replace that key and publish only public ones")
			}
		}
	}
	return nil
}
