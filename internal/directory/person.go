package directory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// Person returns the person with that id, or [store.ErrNotFound].
func (d *Directory) Person(tx *store.Tx, id string) (*Person, error) { return people.Get(tx, id) }

// Admit records what a provider said about someone at a given time, creating
// the person if they are new. Losing a group ends their access tokens.
func (d *Directory) Admit(tx *store.Tx, provider string, id *idp.Identity, at time.Time) (*Person, error) {
	personID := PersonID(provider, id.Subject)
	p, err := people.Get(tx, personID)
	if errors.Is(err, store.ErrNotFound) {
		p = &Person{ID: personID, IdP: provider, Subject: id.Subject, Epoch: revocation.Next(0)}
		byEmail.Add(tx, indexEntry("", p.ID), time.Time{})
	} else if err != nil {
		return nil, err
	}
	if at.Before(p.Confirmed) && !id.GroupsKnown || at.Before(p.GroupsConfirmed) {
		return p, nil // a slower answer must not undo a newer one
	}
	p.Confirmed, p.GroupsProblem = at, id.GroupsProblem
	p.describe(tx, id.Email, id.Name, id.EmployeeNumber)
	if id.GroupsKnown {
		lost := !policy.Covers(id.Groups, p.Groups) || !policy.Covers(id.AppRoles, p.AppRoles)
		p.Groups, p.AppRoles, p.GroupsConfirmed = id.Groups, id.AppRoles, at
		if lost {
			event := p.About(audit.Event{Type: "person.groups_lost", Actor: "idp:" + provider})
			if err := errors.Join(p.endTokens(tx), d.Audit.Record(tx, event)); err != nil {
				return nil, err
			}
		}
	}
	return p, people.Put(tx, p.ID, p, time.Time{})
}

// describe keeps the person's labels, and their indexes, up to date. A label
// that is not given stays as it was.
func (p *Person) describe(tx *store.Tx, email, name, employeeNumber string) {
	relabel := func(index store.Index, label *string, value string) {
		if value = clean(value); value != "" && value != *label {
			index.Remove(tx, indexEntry(*label, p.ID))
			index.Add(tx, indexEntry(value, p.ID), time.Time{})
			*label = value
		}
	}
	relabel(byEmail, &p.Email, email)
	relabel(byNumber, &p.EmployeeNumber, employeeNumber)
	if name = clean(name); name != "" {
		p.Name = name
	}
}

// clean bounds a label from outside, and drops what could disguise it.
func clean(label string) string {
	runes := slices.DeleteFunc([]rune(strings.TrimSpace(label)), func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	})
	return string(runes[:min(len(runes), 254)])
}

// endTokens ends the person's access tokens but spares their grants. The caller saves the person.
func (p *Person) endTokens(tx *store.Tx) error {
	p.Epoch = revocation.Next(p.Epoch)
	return journal.Cut(tx, revocation.Person(p.ID).Below(p.Epoch))
}

// Revoke ends all of a person's tokens, grants, codes and browser sessions, in
// one write however many there are. They may sign in again.
func (d *Directory) Revoke(ctx context.Context, by audit.Event, id string) (p *Person, err error) {
	err = d.Store.Update(ctx, func(tx *store.Tx) error {
		if p, err = people.Get(tx, id); err != nil {
			return fmt.Errorf("read the person %s: %w", id, err)
		}
		return d.revoke(tx, by, p)
	})
	return p, err
}

func (d *Directory) revoke(tx *store.Tx, by audit.Event, p *Person) error {
	if err := p.endTokens(tx); err != nil {
		return err
	}
	p.Floor, p.Revoked = p.Epoch, time.Now()
	by.Type = "person.revoked"
	return errors.Join(people.Put(tx, p.ID, p, time.Time{}), d.Audit.Record(tx, p.About(by)))
}
