package grant

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/uri"
)

// A consent remembers a person's last approval of a client for a server. It
// only shortens the page; it never stands in for the click.
type consent struct {
	Scopes []string `json:"scopes"`
	Epoch  uint64   `json:"epoch"`
}

const (
	consents        store.Table[consent] = "consent"
	consentLifetime                      = 90 * 24 * time.Hour
)

func consentID(person, client, resource, redirectURI string) string {
	destination := uri.Host(redirectURI)
	if uri.IsLoopbackRedirect(redirectURI) {
		destination = "loopback"
	}
	return person + " " + client + " " + resource + " " + destination
}

// Remembered reports whether the person has approved as much before, for the same destination.
func (s *Service) Remembered(tx *store.Tx, r *Request, d *Decision, redirectURI string) (bool, error) {
	c, err := consents.Get(tx, consentID(r.Person.ID, r.Client.ID, r.Server.Resource, redirectURI))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && c.Epoch >= r.Person.Floor && policy.Covers(c.Scopes, r.Server.Expand(d.Scopes)), err
}

// New returns a grant for what was decided, which waits for [Service.Approve].
func (s *Service) New(r *Request, d *Decision, signIn *directory.SignIn) *Grant {
	now := time.Now()
	g := &Grant{
		ID: rand.Text(), Salt: rand.Text(),
		Person: r.Person.ID, SignIn: signIn.ID, Client: r.Client.ID, Resource: r.Server.Resource,
		Scopes: d.Scopes, Roles: d.Roles, Revision: r.State.Revision,
		Created: now, Used: now, Expires: signIn.Expires,
	}
	if d.Approval > 0 {
		g.ApprovedUntil = now.Add(d.Approval)
	}
	return g
}

// Approve stores a new grant, whose code can then be redeemed, and remembers the consent.
func (s *Service) Approve(tx *store.Tx, r *Request, g *Grant, event audit.Event) error {
	event.Type, event.Grant, event.Granted, event.Roles = audit.Consented, g.ID, g.Scopes, g.Roles
	if !g.ApprovedUntil.IsZero() {
		event.Reason = "approved holding both separated labels until " + g.ApprovedUntil.UTC().Format(time.RFC3339)
	}
	remembered := &consent{r.Server.Expand(g.Scopes), r.Person.Epoch}
	tx.Replicate()
	return errors.Join(
		g.save(tx),
		consents.Put(tx, consentID(g.Person, g.Client, g.Resource, g.RedirectURI), remembered, time.Now().Add(consentLifetime)),
		s.Audit.Record(tx, event),
	)
}

// Disconnect is [Service.End], and also forgets the consent behind the grant,
// so that the person is asked in full next time.
func (s *Service) Disconnect(tx *store.Tx, g *Grant, event audit.Event) error {
	consents.Delete(tx, consentID(g.Person, g.Client, g.Resource, g.RedirectURI))
	return s.End(tx, g, event)
}
