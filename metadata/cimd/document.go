// Package cimd reads, writes and caches OAuth Client ID Metadata Documents, by
// which a client whose id is a URL describes itself at that URL.
package cimd

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The ways in which a client with a document can authenticate.
const (
	AuthNone          = "none"
	AuthPrivateKeyJWT = "private_key_jwt"
)

const authorizationCode = "authorization_code"

// A Document is the part of a client's metadata that emas acts on. Its JSON
// encoding is for storage; [Document.Marshal] gives the standard form.
type Document struct {
	ClientID string `json:"client_id"`
	// Name is the client's own claim, so show the id's host beside it.
	Name         string   `json:"name"`
	RedirectURIs []string `json:"redirect_uris,omitempty"`
	// GrantTypes may include some that emas does not offer.
	GrantTypes []string `json:"grant_types,omitempty"`
	// AuthMethods holds AuthNone, AuthPrivateKeyJWT or both.
	AuthMethods []string `json:"auth_methods,omitempty"`
	// At most one of JWKSURI and JWKS is set.
	JWKSURI string         `json:"jwks_uri,omitempty"`
	JWKS    jsontext.Value `json:"jwks,omitzero"`
}

// wireDocument holds the standard members that emas both reads and writes.
type wireDocument struct {
	ClientID     string         `json:"client_id"`
	Name         string         `json:"client_name,omitempty"`
	RedirectURIs []string       `json:"redirect_uris,omitempty"`
	GrantTypes   []string       `json:"grant_types,omitempty"`
	AuthMethod   string         `json:"token_endpoint_auth_method"`
	AuthMethods  []string       `json:"token_endpoint_auth_methods_supported,omitempty"`
	JWKSURI      string         `json:"jwks_uri,omitempty"`
	JWKS         jsontext.Value `json:"jwks,omitzero"`
}

// Marshal returns the document as it is served at its URL. Inline keys that are
// not valid JSON, or not all public, are left out.
func (d *Document) Marshal() []byte {
	wire := wireDocument{
		ClientID:     d.ClientID,
		Name:         d.Name,
		RedirectURIs: d.RedirectURIs,
		GrantTypes:   d.GrantTypes,
		AuthMethod:   AuthNone,
		JWKSURI:      d.JWKSURI,
	}
	if slices.Contains(d.AuthMethods, AuthPrivateKeyJWT) {
		wire.AuthMethod = AuthPrivateKeyJWT
	}
	if len(d.AuthMethods) > 1 {
		wire.AuthMethods = d.AuthMethods
	}
	if checkPublic(d.JWKS) == nil {
		wire.JWKS = d.JWKS
	}
	// Left out, response_types would default to code even for a client without
	// that grant.
	var responseTypes []string
	if len(d.GrantTypes) == 0 || slices.Contains(d.GrantTypes, authorizationCode) {
		responseTypes = []string{"code"}
	}
	// This cannot fail: the keys were checked, and any string is accepted.
	body, _ := json.Marshal(struct {
		wireDocument
		ResponseTypes []string `json:"response_types"`
	}{wire, responseTypes}, jsontext.AllowInvalidUTF8(true))
	return body
}

func (d *Document) clone() *Document {
	c := *d
	c.RedirectURIs = slices.Clone(d.RedirectURIs)
	c.GrantTypes = slices.Clone(d.GrantTypes)
	c.AuthMethods = slices.Clone(d.AuthMethods)
	c.JWKS = slices.Clone(d.JWKS)
	return &c
}
