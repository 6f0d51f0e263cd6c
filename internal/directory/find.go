package directory

import (
	"context"
	"strings"

	"github.com/emas/emas/internal/store"
)

// Members are an email in lower case and the person's id. Everyone is in it,
// even with no email.
const byEmail store.Index = "person-by-email"

const separator = "\x00"

func (p *Person) indexEntry() string { return strings.ToLower(p.Email) + separator + p.ID }

// Find returns everyone whose id, email or employee number is query, in any letter case.
func (d *Directory) Find(ctx context.Context, query string) ([]*Person, error) {
	return matching(d.Store.View(ctx), Who{Person: query, Emails: []string{query}, EmployeeNumber: query})
}

// People returns those of a provider's accounts that are known, in one round trip.
func (d *Directory) People(tx *store.Tx, provider string, subjects []string) ([]*Person, error) {
	ids := make([]string, len(subjects))
	for i, subject := range subjects {
		ids[i] = PersonID(provider, subject)
	}
	return people.GetAll(tx, ids)
}

// List returns a page of the people whose email starts with prefix, and the
// cursor of the next page, which is empty after the last.
func (d *Directory) List(ctx context.Context, prefix, cursor string, size int) (page []*Person, next string, err error) {
	tx := d.Store.View(ctx)
	ids, next, err := idsByEmail(tx, prefix, cursor, size)
	if err != nil {
		return nil, "", err
	}
	page, err = people.GetAll(tx, ids)
	return page, next, err
}

func idsByEmail(tx *store.Tx, prefix, cursor string, size int) (ids []string, next string, err error) {
	members, err := byEmail.Page(tx, strings.ToLower(prefix), cursor, size)
	if len(members) == size {
		next = members[size-1]
	}
	ids = make([]string, len(members))
	for i, m := range members {
		_, ids[i], _ = strings.Cut(m, separator)
	}
	return ids, next, err
}

// PeopleByID returns those of the people who are known, in one round trip.
func (d *Directory) PeopleByID(ctx context.Context, ids []string) ([]*Person, error) {
	return people.GetAll(d.Store.View(ctx), ids)
}
