// Package token signs and verifies emas's access tokens, which are RFC 9068 JWTs.
package token

import (
	"strings"
	"time"
)

const (
	// MaxLifetime is the longest that any setting lets an access token live.
	MaxLifetime = 12 * time.Hour
	// MaxSize is the most bytes that a token may take.
	MaxSize = 16 << 10
	// PersonPrefix starts every person's id and no client's, so a subject is never ambiguous.
	PersonPrefix = "usr_"
	// AccessType is the typ header of an access token.
	AccessType = "at+jwt"
	// IDJAGType is that of an Identity Assertion JWT Authorization Grant.
	IDJAGType = "oauth-id-jag+jwt"
)

// The signing algorithms.
const (
	ES256 = "ES256"
	RS256 = "RS256"
)

// Claims is the payload of an access token.
type Claims struct {
	Issuer   string `json:"iss"`
	Subject  string `json:"sub"` // a person's id, or the client's when it acts for itself
	Audience string `json:"aud"` // the one server's resource
	ClientID string `json:"client_id"`
	Scope    string `json:"scope"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`
	ID       string `json:"jti"`

	Email    string   `json:"email,omitzero"`
	Name     string   `json:"name,omitzero"`
	AuthTime int64    `json:"auth_time,omitzero"`
	ACR      string   `json:"acr,omitzero"`
	AMR      []string `json:"amr,omitempty"`
	// Roles are those that give access to this server through this client.
	Roles []string `json:"roles,omitempty"`

	// Key is set if the token works only with a DPoP proof.
	Key Confirmation `json:"cnf,omitzero"`
	// Actor is the server that got this token by exchanging its caller's.
	Actor *Actor `json:"act,omitzero"`

	// The rest lets a revocation find the token without it being stored.
	SignIn   string `json:"sid,omitzero"`
	Grant    string `json:"gid,omitzero"`
	Epoch    uint64 `json:"epoch,omitzero"` // the person's counter
	Revision uint64 `json:"rev"`            // the deployment's counter
	Owner    string `json:"owner,omitzero"` // the person with whom a workload stops
	Via      []Link `json:"via,omitempty"`  // the tokens that this one came from, oldest first
}

// A Confirmation names a key by its RFC 7638 thumbprint.
type Confirmation struct {
	Thumbprint string `json:"jkt"`
}

// An Actor is one party in RFC 8693's chain of delegation, with the one before it inside.
type Actor struct {
	Subject string `json:"sub"`
	Actor   *Actor `json:"act,omitzero"`
}

// A Link is the part of a token that differs along a chain of exchanges.
type Link struct {
	Audience string   `json:"aud"`
	ID       string   `json:"jti"`
	Roles    []string `json:"roles,omitempty"`
	Revision uint64   `json:"rev"`
}

// Link returns the token's own link.
func (c *Claims) Link() Link { return Link{c.Audience, c.ID, c.Roles, c.Revision} }

// Type returns the token's token_type.
func (c *Claims) Type() string {
	if c.Key.Thumbprint != "" {
		return "DPoP"
	}
	return "Bearer"
}

// IsPerson reports whether the token acts for a person.
func (c *Claims) IsPerson() bool { return strings.HasPrefix(c.Subject, PersonPrefix) }

// Scopes returns the granted scopes, without those that they imply.
func (c *Claims) Scopes() []string { return strings.Fields(c.Scope) }
