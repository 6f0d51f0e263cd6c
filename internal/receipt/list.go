package receipt

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// List returns a page of the receipts about a person, or about anything, newest
// first, and the cursor of the next page, which is empty after the last. They are abridged.
func (b Book) List(ctx context.Context, person, cursor string, size int) (page []*adminv1.Receipt, next string, err error) {
	read := b.reader(ctx)
	next, err = b.each(ctx, person, cursor, size, func(tx *store.Tx, rec *record, r *adminv1.Receipt) error {
		if !rec.Abridged {
			s, err := read.status(tx, rec, r)
			if err != nil {
				return err
			}
			r = abridged(s.receipt)
		}
		page = append(page, r)
		return nil
	})
	return page, next, err
}

// each visits a page of receipts, as they are stored.
func (b Book) each(ctx context.Context, person, cursor string, size int, visit func(*store.Tx, *record, *adminv1.Receipt) error) (next string, err error) {
	tx, prefix := b.Store.View(ctx), person+"/"
	members, err := newestFirst.Page(tx, prefix, prefix+cursor, size)
	if err != nil {
		return "", err
	}
	if len(members) == size {
		next = members[size-1][len(prefix):]
	}
	for i, m := range members {
		members[i] = m[len(prefix)+stampSize:]
	}
	stored, err := records.GetAll(tx, members)
	if err != nil {
		return "", err
	}
	for _, rec := range stored {
		r, err := rec.receipt()
		if err == nil {
			err = visit(tx, rec, r)
		}
		if err != nil {
			return "", err
		}
	}
	return next, nil
}

const listedPerState = 5

// abridged returns a receipt with only a few servers in each state, and the count of all.
func abridged(r *adminv1.Receipt) *adminv1.Receipt {
	all := r.Servers
	r.Servers = nil
	short := proto.CloneOf(r)
	r.Servers, short.ServersByState = all, map[string]uint32{}
	for _, s := range slices.SortedStableFunc(slices.Values(all), slowestFirst) {
		if short.ServersByState[s.State]++; short.ServersByState[s.State] <= listedPerState {
			short.Servers = append(short.Servers, s)
		}
	}
	slices.SortStableFunc(short.Servers, func(a, b *adminv1.ServerReceipt) int { return cmp.Compare(a.Name, b.Name) })
	return short
}

func slowestFirst(a, b *adminv1.ServerReceipt) int { return lastConfirmed(b).Compare(lastConfirmed(a)) }

func lastConfirmed(s *adminv1.ServerReceipt) (last time.Time) {
	for _, g := range s.Guards {
		last = later(last, g.Confirmed.AsTime())
	}
	return last
}

// An Offboarding is the state of one server on a receipt that blocked someone.
type Offboarding struct {
	Receipt *adminv1.Receipt // without its servers
	State   string
}

// Offboardings returns those among the latest receipts, by resource and newest first.
func (b Book) Offboardings(ctx context.Context, latest int) (map[string][]Offboarding, error) {
	read, found := b.reader(ctx), map[string][]Offboarding{}
	_, err := b.each(ctx, "", "", latest, func(tx *store.Tx, rec *record, r *adminv1.Receipt) error {
		if !slices.ContainsFunc(r.Effects, func(e *adminv1.Effect) bool { return e.Action == Blocked }) {
			return nil
		}
		servers, err := read.states(tx, rec, r)
		r.Servers = nil
		for _, s := range servers {
			found[s.Resource] = append(found[s.Resource], Offboarding{r, s.State})
		}
		return err
	})
	return found, err
}

// states returns all of a receipt's servers, perhaps without their guards. That saves unsealing it.
func (read reader) states(tx *store.Tx, rec *record, r *adminv1.Receipt) ([]*adminv1.ServerReceipt, error) {
	if rec.Abridged && rec.Edition != "" {
		// A longer audit.retention can make a sealed receipt outlive its edition.
		if servers, err := read.exposed(tx, rec, r); !errors.Is(err, store.ErrNotFound) {
			for i, s := range servers {
				s.State = serverStates[rec.States[i]]
			}
			return servers, err
		}
	}
	s, err := read.status(tx, rec, r)
	if err != nil {
		return nil, err
	}
	return s.receipt.Servers, nil
}
