package registry

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
)

// Secrets are 256 random bits, so a plain hash protects them.
type secret struct {
	Hash    []byte    `json:"hash"`
	Expires time.Time `json:"expires,omitzero"` // set once it has been replaced
}

// An Owner is whom a secret belongs to. Secrets outlive their owner's place in
// the policy, so that undoing a mistaken change restores them, and a
// confidential client never comes back as a public one.
type Owner string

// ClientOwner is the client with that client_id.
func ClientOwner(c *policy.Client) Owner { return Owner("client " + c.ID) }

// ServerOwner is the server at that resource, so a reused name inherits nothing.
func ServerOwner(s *policy.Server) Owner { return Owner("server " + s.Resource) }

// HasSecret reports whether a secret was ever made for the owner.
func (s *State) HasSecret(o Owner) bool { return len(s.record.Secrets[string(o)]) > 0 }

// SecretMatches reports whether presented is a live secret of the owner.
func (s *State) SecretMatches(o Owner, presented string) bool {
	hash := sha256.Sum256([]byte(presented))
	return slices.ContainsFunc(s.record.Secrets[string(o)], func(known secret) bool {
		return subtle.ConstantTimeCompare(known.Hash, hash[:]) == 1 && (known.Expires.IsZero() || time.Now().Before(known.Expires))
	})
}

// AuthenticateServer returns the server whose credential this is, or nil.
func (s *State) AuthenticateServer(clientID, presented string) *policy.Server {
	name, ok := strings.CutPrefix(clientID, policy.ServerIDPrefix)
	if server := s.Policy.Server(name); ok && server != nil && s.SecretMatches(ServerOwner(server), presented) {
		return server
	}
	return nil
}

// retireSecrets ends the secrets of clients that have a stronger way to
// authenticate, so that a rollback does not revive one that leaked.
func (c *change) retireSecrets(p *policy.Policy) {
	for _, client := range p.Clients {
		if owner := string(ClientOwner(client)); !client.TakesSecret() && len(c.Secrets[owner]) > 0 {
			c.Secrets[owner] = []secret{{Expires: time.Now()}}
		}
	}
}

// NewSecret makes a secret for the owner. Earlier ones work for at most overlap
// longer; replaced reports whether there were any.
func (r *Registry) NewSecret(ctx context.Context, by audit.Event, o Owner, overlap time.Duration) (value string, replaced bool, err error) {
	value = "emas_cs_" + base64.RawURLEncoding.EncodeToString(keys.NewSecret())
	hash := sha256.Sum256([]byte(value))
	by.Type = "secret.created"
	err = r.update(ctx, by, func(c *change) error {
		now, earlier := time.Now(), c.Secrets[string(o)]
		secrets := []secret{{Hash: hash[:]}}
		for _, old := range earlier {
			if end := now.Add(overlap); old.Expires.IsZero() || old.Expires.After(end) {
				old.Expires = end
			}
			if old.Expires.After(now) {
				secrets = append(secrets, old)
			}
		}
		c.Secrets[string(o)], replaced = secrets, len(earlier) > 0
		return nil
	})
	return value, replaced, err
}
