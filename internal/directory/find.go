package directory

import (
	"context"
	"slices"
	"strings"

	"github.com/emas/emas/internal/store"
)

// Members are a label in lower case and the person's id. Everyone is in
// byEmail, even with no email, so it also lists people.
const (
	byEmail  store.Index = "person-by-email"
	byNumber store.Index = "person-by-number"
)

const separator = "\x00"

func indexEntry(label, id string) string { return strings.ToLower(label) + separator + id }

func idsOf(members []string) []string {
	ids := make([]string, len(members))
	for i, m := range members {
		_, ids[i], _ = strings.Cut(m, separator)
	}
	return ids
}

// Find returns everyone whose id, email or employee number is query, in any letter case.
func (d *Directory) Find(ctx context.Context, query string) ([]*Person, error) {
	const most = 100
	if query = strings.ToLower(clean(query)); query == "" {
		return nil, nil
	}
	tx, ids := d.Store.View(ctx), []string{query}
	for _, index := range []store.Index{byEmail, byNumber} {
		members, err := index.Page(tx, query+separator, "", most)
		if err != nil {
			return nil, err
		}
		ids = append(ids, idsOf(members)...)
	}
	slices.Sort(ids)
	return people.GetAll(tx, slices.Compact(ids))
}

// List returns a page of the people whose email starts with prefix, and the
// cursor of the next page, which is empty after the last.
func (d *Directory) List(ctx context.Context, prefix, cursor string, size int) (page []*Person, next string, err error) {
	tx := d.Store.View(ctx)
	members, err := byEmail.Page(tx, strings.ToLower(prefix), cursor, size)
	if err != nil {
		return nil, "", err
	}
	if len(members) == size {
		next = members[size-1]
	}
	page, err = people.GetAll(tx, idsOf(members))
	return page, next, err
}
