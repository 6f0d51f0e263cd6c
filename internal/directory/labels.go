package directory

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/store"
)

// Who is how a signal names someone. Any one part is enough to fit a person.
type Who struct {
	Person         string   `json:"person,omitzero"` // our id
	Emails         []string `json:"emails,omitempty"`
	EmployeeNumber string   `json:"employee_number,omitzero"`
	HRID           string   `json:"hr_id,omitzero"` // from [HRID]
	// Provider, if set, leaves out the people of other identity providers.
	Provider string `json:"provider,omitzero"`
	// Shown stands for Person in lists. It fits nobody.
	Shown string `json:"shown,omitzero"`
}

// AtProvider names one of a provider's people by their immutable id.
func AtProvider(provider, subject string) Who {
	return Who{Provider: provider, Person: PersonID(provider, subject), Shown: clean(subject) + " at " + provider}
}

// HRID names a record of the HR system behind a webhook.
func HRID(webhook, id string) string {
	if id = clean(id); id == "" {
		return ""
	}
	return webhook + "/" + id
}

// Named is the person whom an admin means by an email or an employee number.
func Named(user string) Who {
	if strings.Contains(user, "@") {
		return Who{Emails: []string{user}}
	}
	return Who{EmployeeNumber: user}
}

func (w Who) String() string {
	var parts []string
	for _, email := range w.Emails {
		parts = append(parts, clean(email))
	}
	if number := clean(w.EmployeeNumber); number != "" {
		parts = append(parts, "employee number "+number)
	}
	if w.HRID != "" {
		parts = append(parts, "HR id "+w.HRID)
	}
	parts = slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" }))
	return cmp.Or(strings.Join(parts, ", "), w.Shown, w.Person)
}

// Nobody reports whether w has no part that could fit a person.
func (w Who) Nobody() bool { return len(w.labels()) == 0 }

const emailLabel = "email:"

func fold(value string) string { return strings.ToLower(clean(value)) }

// labels returns the ids of the label records of w, sorted.
func (w Who) labels() []string {
	var ids []string
	add := func(kind string, values ...string) {
		for _, value := range values {
			if value = fold(value); value != "" {
				ids = append(ids, kind+value)
			}
		}
	}
	add("id:", w.Person)
	add(emailLabel, w.Emails...)
	add("number:", w.EmployeeNumber)
	add("hr:", w.HRID)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (p *Person) labels() []string {
	ids := Who{Person: p.ID, Emails: []string{p.Email}, EmployeeNumber: p.EmployeeNumber}.labels()
	if a := p.Account; a != nil {
		ids = append(ids, Who{Emails: a.Emails, EmployeeNumber: a.EmployeeNumber}.labels()...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// contradicts reports whether two names with a label in common are of different
// people, as when an address has been passed on.
func (w Who) contradicts(other Who) bool {
	differ := func(a, b string) bool { return fold(a) != "" && fold(b) != "" && fold(a) != fold(b) }
	return differ(w.Person, other.Person) || differ(w.EmployeeNumber, other.EmployeeNumber) || differ(w.HRID, other.HRID)
}

// admits reports whether w may mean a person with whom it shares a label. A
// provider that names one of its accounts does not mean another that it provisions.
func (w Who) admits(p *Person) bool {
	return w.Provider == "" || w.Provider == p.IdP && (w.Person == "" || w.Person == p.ID || p.Account == nil)
}

// A label is all that is filed under one id, email, employee number or HR id.
// It is a record, not an index, so that a signal and a first sign-in which race
// conflict, and whichever commits second sees the other.
type label struct {
	People  []string `json:"people,omitempty"`
	Leavers []string `json:"leavers,omitempty"`
	// Returns holds each source's latest word that the person is back.
	Returns map[string]comeback `json:"returns,omitempty"`
	// Alias is whom an HR id stands for.
	Alias Who `json:"alias,omitzero"`
}

type comeback struct {
	Who Who       `json:"who"`
	At  time.Time `json:"at"`
}

const labels store.Table[label] = "label"

func editLabel(tx *store.Tx, id string, edit func(*label)) error {
	l, err := labels.GetOrZero(tx, id)
	if err != nil {
		return err
	}
	if edit(l); len(l.People)+len(l.Leavers)+len(l.Returns) == 0 && l.Alias.Nobody() {
		labels.Delete(tx, id)
		return nil
	}
	return labels.Put(tx, id, l, time.Time{})
}

// filedUnder returns the people and the leavers under some labels.
func filedUnder(tx *store.Tx, ids []string) ([]*Person, []*Leaver, error) {
	found, err := labels.GetAll(tx, ids)
	if err != nil {
		return nil, nil, err
	}
	var personIDs, leaverIDs []string
	for _, l := range found {
		personIDs, leaverIDs = append(personIDs, l.People...), append(leaverIDs, l.Leavers...)
	}
	persons, peopleErr := people.GetAll(tx, sortedSet(personIDs))
	reports, leaversErr := leavers.GetAll(tx, sortedSet(leaverIDs))
	return persons, reports, errors.Join(peopleErr, leaversErr)
}

// matching returns everyone whom who fits.
func matching(tx *store.Tx, who Who) ([]*Person, error) {
	found, _, err := filedUnder(tx, who.labels())
	return slices.DeleteFunc(found, func(p *Person) bool { return !who.admits(p) }), err
}

// resolve adds to who what else is known to name the same person.
func resolve(tx *store.Tx, who Who) (Who, error) {
	aliases, err := labels.GetAll(tx, Who{HRID: who.HRID}.labels())
	if err != nil {
		return who, err
	}
	for _, l := range aliases {
		who.Person, who.EmployeeNumber = cmp.Or(who.Person, l.Alias.Person), cmp.Or(who.EmployeeNumber, l.Alias.EmployeeNumber)
		who.Emails = sortedSet(slices.Concat(who.Emails, l.Alias.Emails))
	}
	named, err := matching(tx, Who{Person: who.Person, EmployeeNumber: who.EmployeeNumber})
	for _, p := range named {
		who.widenFor(p)
	}
	return who, err
}

// widenFor adds the emails of someone who is known only through SCIM, since
// they may sign in under another id than SCIM gave.
func (w *Who) widenFor(p *Person) {
	if p.Confirmed.IsZero() && p.Account != nil {
		w.Emails = sortedSet(slices.Concat(w.Emails, p.Account.Emails))
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(n string) bool { return n == name })
}
