// Package registry keeps what admins have set up: the policy, the keys, the
// credentials and the approved client documents.
//
// It is one record with one revision. Each process holds it in memory as a
// [State], and checks on every request that it is still the newest.
package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

type record struct {
	Revision      uint64               `json:"revision"`
	PolicyVersion uint32               `json:"policy_version"` // 0 until one is applied
	PolicyApplied uint64               `json:"policy_applied"` // the revision that applied it
	Keys          []byte               `json:"keys"`           // sealed under the master key
	Floors        []floor              `json:"floors,omitempty"`
	Secrets       map[string][]secret  `json:"secrets"`   // by owner
	Documents     map[string]*Approval `json:"documents"` // by client_id
	Contracts     map[string]uint64    `json:"contracts"` // the revision that approved each, by resource
}

// A floor ends, for good, a target's grants from before a revision.
type floor struct {
	Target   revocation.Target `json:"target"`
	Revision uint64            `json:"revision"`
}

const records store.Table[record] = "registry"

const recordID = "current"

// A State is the registry at one revision. It is never changed.
type State struct {
	Revision      uint64
	PolicyVersion uint32
	Policy        *policy.Policy
	Keys          *keys.Ring

	record *record
	floors map[revocation.Target]uint64
}

// Ended reports whether the target was revoked after that revision.
func (s *State) Ended(t revocation.Target, revision uint64) bool { return revision < s.floors[t] }

// A Registry reads and changes the record. It is safe for concurrent use.
type Registry struct {
	Journal *journal.Follower

	store      *store.Store
	audit      *audit.Log
	master     *keys.Master
	deployment policy.Deployment
	state      atomic.Pointer[State]
}

// Open loads the registry and the revocations in force. In an empty store it
// first creates the keys.
func Open(ctx context.Context, s *store.Store, log *audit.Log, master *keys.Master, d policy.Deployment, logger *slog.Logger) (*Registry, error) {
	r := &Registry{store: s, audit: log, master: master, deployment: d}
	r.state.Store(&State{record: &record{}})
	r.Journal = journal.NewFollower(s, r.reload, logger)
	err := s.Update(ctx, func(tx *store.Tx) error {
		if _, err := records.Get(tx, recordID); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if err := refuseIfIn(tx, unfinished, errUnfinished); err != nil {
			return err
		}
		sealed, err := keys.Generate(master)
		if err != nil {
			return err
		}
		return r.save(tx, &record{Keys: sealed, Revision: revocation.Next(0)}, nil, audit.Event{Type: "keys.created"})
	})
	if err != nil {
		return nil, err
	}
	if err := r.reload(ctx); err != nil {
		return nil, err
	}
	return r, r.Journal.CatchUp(ctx)
}

// Current returns the state with every acknowledged change in it, whichever
// replica made it. The journal's revocations are then as new.
func (r *Registry) Current(ctx context.Context) (*State, error) {
	if err := r.Journal.CatchUp(ctx); err != nil {
		return nil, err
	}
	return r.Cached(), nil
}

// Cached returns the state as of the journal's latest position, without asking the store.
func (r *Registry) Cached() *State { return r.state.Load() }

func (r *Registry) reload(ctx context.Context) error {
	tx := r.store.View(ctx)
	rec, err := records.Get(tx, recordID)
	if errors.Is(err, store.ErrNotFound) {
		return errors.New("the store has been emptied while emas was running; restore it")
	} else if err != nil {
		return err
	}
	old := r.Cached()
	next := &State{rec.Revision, rec.PolicyVersion, old.Policy, old.Keys, rec, map[revocation.Target]uint64{}}
	for _, f := range rec.Floors {
		next.floors[f.Target] = f.Revision
	}
	if !bytes.Equal(rec.Keys, old.record.Keys) {
		if next.Keys, err = keys.OpenRing(r.master, rec.Keys); err != nil {
			return err
		}
	}
	if next.Policy, err = r.compiled(tx, rec); err != nil {
		return fmt.Errorf("load policy version %d: %w", rec.PolicyVersion, err)
	}
	r.state.Store(next)
	return nil
}

// A change is one edit of the record, with what it revokes and what to audit.
type change struct {
	*record
	tx    *store.Tx
	cut   []revocation.Target
	event audit.Event
}

// update commits an edit under a new revision, with its journal entry and audit record.
func (r *Registry) update(ctx context.Context, event audit.Event, edit func(*change) error) error {
	return r.store.Update(ctx, func(tx *store.Tx) error {
		rec, err := nextRevision(tx)
		if err != nil {
			return err
		}
		c := &change{record: rec, tx: tx, event: event}
		if err := edit(c); err != nil {
			return err
		}
		return r.save(tx, rec, c.cut, c.event)
	})
}

func (r *Registry) save(tx *store.Tx, rec *record, cut []revocation.Target, event audit.Event) error {
	entry := journal.Entry{Reload: true}
	for _, t := range cut {
		entry.Cutoffs = append(entry.Cutoffs, t.Below(rec.Revision))
	}
	return errors.Join(records.Put(tx, recordID, rec, time.Time{}), journal.Publish(tx, entry), r.audit.Record(tx, event))
}
