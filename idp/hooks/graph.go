package hooks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
)

// A poll is how far one provider's changes have been read.
type poll struct {
	Cursor string    `json:"cursor"`
	Next   time.Time `json:"next"` // until when the other replicas leave it alone
}

const polls store.Table[poll] = "graph-poll"

// PollGraph blocks the people whom Entra has disabled or deleted, and lifts
// those blocks when it enables them again. It does nothing if any replica has
// done this within the interval.
func (s *Server) PollGraph(ctx context.Context, provider string, interval time.Duration) error {
	var cursor string
	var mine bool
	err := s.Directory.Store.Update(ctx, func(tx *store.Tx) error {
		p, err := polls.GetOrZero(tx, provider)
		if err != nil {
			return err
		}
		if cursor, mine = p.Cursor, time.Now().After(p.Next); !mine {
			return nil
		}
		return polls.Put(tx, provider, &poll{cursor, time.Now().Add(interval)}, time.Time{})
	})
	if err != nil || !mine {
		return err
	}
	for {
		changes, err := s.Directory.Provider(provider).AccountChanges(ctx, cursor)
		if err != nil {
			return err
		}
		cause := receipt.Cause{Source: "graph:" + provider, Event: "user delta", Received: time.Now()}
		// The cursor moves in the same commit, so a page is neither lost nor applied after a later one.
		err = s.Directory.Store.Update(ctx, func(tx *store.Tx) error {
			p, err := polls.Get(tx, provider)
			if mine = err == nil && p.Cursor == cursor; !mine {
				return err
			}
			return errors.Join(s.applyChanges(tx, cause, provider, changes), polls.Put(tx, provider, &poll{changes.Cursor, time.Now().Add(interval)}, time.Time{}))
		})
		if err != nil || !mine || !changes.More {
			return err
		}
		cursor = changes.Cursor
	}
}

// applyChanges passes over the accounts that emas has never seen. A tenant has
// thousands that are disabled, and Entra signs none of them in.
func (s *Server) applyChanges(tx *store.Tx, cause receipt.Cause, provider string, changes *idp.AccountChanges) error {
	known, err := s.Directory.People(tx, provider, slices.Sorted(maps.Keys(changes.Enabled)))
	if err != nil {
		return err
	}
	signals := make([]directory.Signal, len(known))
	for i, p := range known {
		signals[i] = directory.Signal{Action: directory.Leave, Who: directory.AtProvider(provider, p.Subject), Restated: true}
		if changes.Enabled[p.Subject] {
			signals[i].Action = directory.Return
		}
	}
	_, err = s.Directory.Apply(tx, cause, signals...)
	return err
}
