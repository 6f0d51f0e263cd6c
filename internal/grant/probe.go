package grant

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

const probeLifetime = 2 * time.Minute

// A Prober issues the tokens with which emas looks at one server for an admin.
// They can list every tool and call none, and are sent only to that server.
type Prober struct {
	Service *Service
	State   *registry.State
	Server  *policy.Server
	By      audit.Event
	Key     string // the thumbprint of a DPoP key, if the server needs one
}

// Issue audits and signs a token. A flaw, if there is one, spoils it on purpose.
func (p Prober) Issue(ctx context.Context, purpose string, flaw func(*token.Claims)) (string, *token.Claims, error) {
	now := time.Now()
	c := &token.Claims{
		Issuer: p.Service.Issuer, Subject: token.ProbeID, ClientID: token.ProbeID, Audience: p.Server.Resource,
		ID: rand.Text(), IssuedAt: now.Unix(), Expires: now.Add(probeLifetime).Unix(),
		Revision: p.State.Revision, Key: token.Confirmation{Thumbprint: p.Key},
	}
	if flaw != nil {
		flaw(c)
	}
	event := p.event(purpose)
	event.Type, event.Token = "probe.issued", c.ID
	if err := p.Service.Store.Update(ctx, func(tx *store.Tx) error { return p.Service.Audit.Record(tx, event) }); err != nil {
		return "", nil, err
	}
	signed, err := p.State.Keys.Signer(p.Server.SigningAlgorithm).Sign(c)
	return signed, c, err
}

// Revoke ends a token as any other is ended.
func (p Prober) Revoke(ctx context.Context, c *token.Claims) error {
	return p.Service.Store.Update(ctx, func(tx *store.Tx) error {
		return p.Service.EndToken(tx, c, p.event("to see how soon the server refuses it"))
	})
}

func (p Prober) event(reason string) audit.Event {
	event := p.By
	event.Server, event.Client, event.Reason = p.Server.Name, token.ProbeID, reason
	return event
}
