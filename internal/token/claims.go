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

	// The rest lets a revocation find the token without it being stored.
	SignIn   string `json:"sid,omitzero"`
	Grant    string `json:"gid,omitzero"`
	Epoch    uint64 `json:"epoch,omitzero"` // the person's counter
	Revision uint64 `json:"rev"`            // the deployment's counter
}

// IsPerson reports whether the token acts for a person.
func (c *Claims) IsPerson() bool { return strings.HasPrefix(c.Subject, PersonPrefix) }

// Scopes returns the granted scopes, without those that they imply.
func (c *Claims) Scopes() []string { return strings.Fields(c.Scope) }
