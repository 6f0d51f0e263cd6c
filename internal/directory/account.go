package directory

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
)

// An Account is what a provider has said about a person over SCIM.
type Account struct {
	Name           string   `json:"name,omitzero"`
	Emails         []string `json:"emails,omitempty"` // the main one first
	EmployeeNumber string   `json:"employee_number,omitzero"`
	// Groups are ids, not names, so that renaming a group touches no member.
	Groups []string `json:"groups,omitempty"`
}

// Provision sets a person's account, or removes it if a is nil, creating the
// person if they are new. It returns the signal to apply if that takes a group away.
func (d *Directory) Provision(tx *store.Tx, provider, subject string, a *Account) (signals []Signal, err error) {
	_, err = d.edit(tx, provider, subject, func(p *Person) error {
		var lost []string
		if p.Account != nil && d.GroupsSource(provider) == FromSCIM {
			lost = slices.DeleteFunc(p.Account.Groups, func(id string) bool { return a != nil && slices.Contains(a.Groups, id) })
		}
		if p.Account = a; a != nil && p.Confirmed.IsZero() {
			p.describe(cmp.Or(a.Emails...), a.Name, a.EmployeeNumber)
		}
		// A group that has been deleted ended its members' tokens then.
		existing, err := groups.GetAll(tx, lost)
		if len(existing) > 0 {
			signals = []Signal{{Action: Regroup, Who: Who{Person: p.ID}}}
		}
		return err
	})
	return signals, err
}

// A group is the names by which policy may know a SCIM group.
const groups store.Table[[]string] = "group"

// NameGroup sets a group's names, or deletes it if there are none. Losing a name
// ends the access tokens of the roles that use it, in one write however many members it has.
func (d *Directory) NameGroup(tx *store.Tx, cause receipt.Cause, provider, id string, names []string) error {
	old, err := groups.GetOrZero(tx, id)
	if err != nil {
		return err
	}
	if slices.Equal(*old, names) {
		return nil
	}
	if len(names) == 0 {
		groups.Delete(tx, id)
	} else if err := groups.Put(tx, id, &names, time.Time{}); err != nil {
		return err
	}
	if len(*old) == 0 || d.GroupsSource(provider) != FromSCIM {
		return nil
	}
	lost := slices.DeleteFunc(*old, func(name string) bool { return slices.Contains(names, name) })
	roles, err := d.Registry.Regroup(tx, cause.Audit(), provider, lost)
	if err != nil {
		return err
	}
	o := d.begin(tx, cause)
	for _, role := range roles {
		o.note(receipt.Regrouped, nil, nil).Subject = "role " + role
	}
	_, err = o.finish()
	return err
}

// groupNames holds the names of groups, so that a token costs no read of them.
// Renaming a group raises the registry's revision, which starts a new cache.
type groupNames struct {
	revision uint64
	byID     sync.Map // of []string
}

// namesOf returns the names of the groups with those ids, sorted.
func (d *Directory) namesOf(ids []string) ([]string, error) {
	cache := d.groupNames.Load()
	if revision := d.Registry.Cached().Revision; cache == nil || cache.revision != revision {
		cache = &groupNames{revision: revision}
		d.groupNames.Store(cache)
	}
	var all, missing []string
	for _, id := range ids {
		if names, ok := cache.byID.Load(id); ok {
			all = append(all, names.([]string)...)
		} else {
			missing = append(missing, id)
		}
	}
	if len(missing) == 0 {
		return sortedSet(all), nil
	}
	// Not the caller's transaction, which may have read a group before this revision.
	tx := d.Store.View(context.Background())
	if _, err := groups.GetAll(tx, missing); err != nil { // in one round trip
		return nil, err
	}
	for _, id := range missing {
		names, err := groups.Get(tx, id)
		if err != nil {
			names = new([]string) // it has been deleted
		}
		cache.byID.Store(id, *names)
		all = append(all, *names...)
	}
	return sortedSet(all), nil
}
