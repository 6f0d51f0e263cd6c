package directory

import (
	"cmp"
	"errors"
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
// the person if they are new. Losing a group ends their access tokens, and a
// remembered leaver comes back blocked.
func (d *Directory) Admit(tx *store.Tx, provider string, id *idp.Identity, at time.Time) (*Person, error) {
	return d.edit(tx, provider, id.Subject, func(p *Person) error {
		if at.Before(p.Confirmed) && !id.GroupsKnown || at.Before(p.GroupsConfirmed) {
			return errOutdated
		}
		p.Confirmed, p.GroupsProblem = at, id.GroupsProblem
		p.describe(id.Email, id.Name, id.EmployeeNumber)
		if !id.GroupsKnown || at.Before(p.GroupLeft) {
			return nil
		}
		lost := !policy.Covers(id.AppRoles, p.AppRoles) || d.GroupsSource(provider) == FromClaims && !policy.Covers(id.Groups, p.Groups)
		if p.Groups, p.AppRoles, p.GroupsConfirmed = id.Groups, id.AppRoles, at; lost {
			return d.groupsLost(tx, audit.Event{Actor: "idp:" + provider}, p)
		}
		return nil
	})
}

// errOutdated ends an edit with no write: a slower answer must not undo a newer one.
var errOutdated = errors.New("a newer answer is stored")

// edit changes or creates a person, and keeps them filed under their labels.
func (d *Directory) edit(tx *store.Tx, provider, subject string, change func(*Person) error) (*Person, error) {
	var filed []string
	var listed string
	p, err := people.Get(tx, PersonID(provider, subject))
	switch {
	case err == nil:
		filed, listed = p.labels(), p.indexEntry()
	case errors.Is(err, store.ErrNotFound):
		p = &Person{ID: PersonID(provider, subject), IdP: provider, Subject: subject, Epoch: revocation.Next(0)}
	default:
		return nil, err
	}
	if err := change(p); errors.Is(err, errOutdated) {
		return p, nil
	} else if err != nil {
		return nil, err
	}
	if entry := p.indexEntry(); entry != listed {
		byEmail.Remove(tx, listed)
		byEmail.Add(tx, entry, time.Time{})
	}
	if err := d.refile(tx, p, filed); err != nil {
		return nil, err
	}
	return p, p.save(tx)
}

// refile moves a person from the labels that they had to those that they have.
func (d *Directory) refile(tx *store.Tx, p *Person, had []string) error {
	has := p.labels()
	if slices.Equal(had, has) {
		return nil
	}
	if _, err := labels.GetAll(tx, slices.Concat(had, has)); err != nil { // in one round trip
		return err
	}
	for _, id := range had {
		if !slices.Contains(has, id) {
			if err := editLabel(tx, id, func(l *label) { l.People = without(l.People, p.ID) }); err != nil {
				return err
			}
		}
	}
	for _, id := range has {
		if slices.Contains(had, id) {
			continue
		}
		var waiting []string
		if err := editLabel(tx, id, func(l *label) { l.People, waiting = append(l.People, p.ID), l.Leavers }); err != nil {
			return err
		}
		if err := d.turnUp(tx, p, id, waiting); err != nil {
			return err
		}
	}
	return nil
}

func (p *Person) save(tx *store.Tx) error { return people.Put(tx, p.ID, p, time.Time{}) }

// describe keeps the person's labels up to date. One that is not given stays as it was.
func (p *Person) describe(email, name, employeeNumber string) {
	p.Email, p.Name = cmp.Or(clean(email), p.Email), cmp.Or(clean(name), p.Name)
	p.EmployeeNumber = cmp.Or(clean(employeeNumber), p.EmployeeNumber)
}

// clean bounds a label from outside, and drops what could disguise it.
func clean(label string) string {
	runes := slices.DeleteFunc([]rune(label), func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Bidi_Control) || r == '\u200b' || r == '\ufeff'
	})
	return strings.TrimSpace(string(runes[:min(len(runes), 254)]))
}

// endTokens ends the person's access tokens but spares their grants. The caller saves the person.
func (p *Person) endTokens(tx *store.Tx) error {
	p.Epoch = revocation.Next(p.Epoch)
	return journal.Cut(tx, revocation.Person(p.ID).Below(p.Epoch))
}

// groupsLost makes the person's clients come back for what is left. The caller saves the person.
func (d *Directory) groupsLost(tx *store.Tx, by audit.Event, p *Person) error {
	by.Type = "person.groups_lost"
	return errors.Join(p.endTokens(tx), d.Audit.Record(tx, p.About(by)))
}

// revoke ends all of a person's tokens, grants, codes and browser sessions, in
// one write however many there are.
func (d *Directory) revoke(tx *store.Tx, by audit.Event, p *Person) error {
	if err := p.endTokens(tx); err != nil {
		return err
	}
	p.Floor, p.Revoked, by.Type = p.Epoch, time.Now(), "person.revoked"
	if len(p.Blocks) > 0 {
		by.Type = "person.blocked"
	}
	return errors.Join(p.save(tx), d.Audit.Record(tx, p.About(by)))
}
