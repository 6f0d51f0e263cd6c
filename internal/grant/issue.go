// Package grant decides what a caller gets, and issues it. Every grant type
// ends in [Service.Issue].
package grant

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A Service decides and issues. It is safe for concurrent use.
type Service struct {
	Issuer    string
	Store     *store.Store
	Registry  *registry.Registry
	Directory *directory.Directory
	Audit     *audit.Log
	Lifetimes *configv1.Lifetimes
}

// An Access is an issued access token or, for an external server, an ID-JAG.
type Access struct {
	Token  string
	Claims *token.Claims
}

// ErrUnbound refuses a request that needs a DPoP key and has none.
var ErrUnbound = refusal.InvalidDPoPProof.Say("Tokens for this client or server must be bound to a key. Send a DPoP proof.")

// Issue decides a request, signs its token and audits it once tx commits.
func (s *Service) Issue(tx *store.Tx, r *Request, event audit.Event) (*Access, error) {
	if r.Key == "" && (r.Server.RequireDpop || r.Client.Doc.RequireDpop && r.Parent == nil) {
		return nil, ErrUnbound
	}
	d, err := s.Decide(tx, r)
	if err != nil {
		return nil, err
	}
	if len(d.Scopes) == 0 {
		return nil, d.RefuseUnmet(r.Authentication)
	}
	access := &Access{Claims: s.claims(r, d)}
	if r.Server.External != nil {
		event.Type = "id_jag.issued"
		access.Token, err = signIDJAG(r, access.Claims)
	} else {
		event.Type = "token.issued"
		access.Token, err = r.State.Keys.Signer(r.Server.SigningAlgorithm).Sign(access.Claims)
	}
	if err != nil {
		return nil, err
	}
	if len(access.Token) > token.MaxSize {
		return nil, fmt.Errorf("the token would be over %d bytes, because %d roles give this access; merge some", token.MaxSize, len(d.Roles))
	}
	if d.holding != nil {
		if err := d.holding.hold(tx, r, access.Claims); err != nil {
			return nil, err
		}
	}
	event.Token, event.Granted, event.Roles = access.Claims.ID, d.Scopes, d.Roles
	s.Audit.Note(tx, event)
	return access, nil
}

func (s *Service) claims(r *Request, d *Decision) *token.Claims {
	now := time.Now()
	c := &token.Claims{
		Issuer: s.Issuer, Subject: r.Client.ID, Audience: r.Server.Resource, ClientID: r.Client.ID,
		Scope: strings.Join(d.Scopes, " "), Roles: d.Roles, Key: token.Confirmation{Thumbprint: r.Key},
		ID: rand.Text(), IssuedAt: now.Unix(), Expires: earlier(now.Add(s.lifetime(r)), d.Until).Unix(), Revision: r.State.Revision,
	}
	if p, auth := r.Person, r.Authentication; p != nil {
		c.Subject, c.Epoch, c.Email, c.Name, c.ACR, c.AMR = p.ID, p.Epoch, p.Email, p.Name, auth.ACR, auth.AMR
		if !auth.Time.IsZero() {
			c.AuthTime = auth.Time.Unix()
		}
	}
	if r.Owner != nil {
		c.Owner, c.Epoch = r.Owner.ID, r.Owner.Epoch
	}
	if g := r.Grant; g != nil {
		c.Grant, c.SignIn, c.Expires = g.ID, g.SignIn, min(c.Expires, g.Expires.Unix())
	}
	// Whatever ends the parent, then or later, ends this token too.
	if p := r.Parent; p != nil {
		c.Epoch, c.Owner, c.Grant, c.SignIn, c.Expires = p.Epoch, p.Owner, p.Grant, p.SignIn, min(c.Expires, p.Expires)
		c.Via = append(slices.Clip(p.Via), p.Link())
		c.Actor = &token.Actor{Subject: policy.ServerIDPrefix + r.Caller.Name, Actor: p.Actor}
	}
	return c
}

func (s *Service) lifetime(r *Request) time.Duration {
	usual := cmp.Or(r.Server.AccessTokenLifetime, s.Lifetimes.AccessToken).AsDuration()
	switch {
	case r.Server.External != nil:
		return idJAGLifetime
	case !r.Asserted:
		return usual
	case r.Server.IdJagTokenLifetime != nil:
		return r.Server.IdJagTokenLifetime.AsDuration()
	}
	return min(usual, policy.UnenforcedLifetime)
}
