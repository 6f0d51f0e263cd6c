// Package receipt keeps the evidence that access was taken away: what caused
// it, what was ended, and which guards have put that in force.
//
// A receipt is written in the same commit as its change, and is not touched
// while guards confirm it: each confirmation is one blind write to an index, so
// no two conflict. Once nothing more can happen it is signed and sealed.
package receipt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// The actions of effects. The first three end tokens.
const (
	Blocked   = "blocked"
	Revoked   = "revoked"
	Regrouped = "regrouped"
	Scheduled = "scheduled"
	Unmatched = "unmatched"
	Unchanged = "unchanged"
	Late      = "late"
	Lifted    = "lifted"
	Cancelled = "cancelled"
)

// EndsTokens reports whether a receipt has an effect that servers must put in force.
func EndsTokens(r *adminv1.Receipt) bool {
	return slices.ContainsFunc(r.Effects, func(e *adminv1.Effect) bool {
		return e.Action == Blocked || e.Action == Revoked || e.Action == Regrouped
	})
}

// A Cause is the event behind a change.
type Cause struct {
	Source   string    `json:"source"` // such as webhook:hr
	Event    string    `json:"event"`
	EventID  string    `json:"event_id,omitzero"`
	Actor    string    `json:"actor,omitzero"` // set for an admin
	Address  string    `json:"address,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Received time.Time `json:"received"`
}

// Audit starts the audit event of a change that has this cause.
func (c Cause) Audit() audit.Event {
	if c.Actor != "" {
		return audit.Event{Actor: c.Actor, Address: c.Address, Reason: c.Reason}
	}
	return audit.Event{Actor: c.Source, Address: c.Address, Reason: c.Event}
}

// Draft returns a receipt to add effects to, for [Book.Issue].
func (c Cause) Draft() *adminv1.Receipt {
	return &adminv1.Receipt{
		Id: audit.NewRef(), Source: c.Source, Event: c.Event, EventId: c.EventID,
		Actor: c.Actor, Reason: c.Reason, Received: timestamppb.New(c.Received),
	}
}

var idPattern = regexp.MustCompile(`^[A-Z2-7]{1,32}$`)

// IsID reports whether text has the form of a receipt's id.
func IsID(text string) bool { return idPattern.MatchString(text) }

// A Book reads and writes receipts. It is safe for concurrent use.
type Book struct {
	Store    *store.Store
	Registry *registry.Registry
	Config   *configv1.Config
	Memo     *Memo
}

// A record has a receipt: at first without its confirmations, and abridged once it is sealed.
type record struct {
	Receipt []byte `json:"open,omitempty"` // an adminv1.Receipt
	// Edition is set if the receipt is about all of that edition's servers, which it then does not list.
	Edition  string `json:"edition,omitzero"`
	Abridged bool   `json:"abridged,omitzero"`
	// States has each server's place in serverStates, once it is sealed.
	States []byte `json:"states,omitempty"`
}

func (rec *record) receipt() (*adminv1.Receipt, error) {
	r := &adminv1.Receipt{}
	if err := proto.Unmarshal(rec.Receipt, r); err != nil {
		return nil, fmt.Errorf("decode a receipt: %w", err)
	}
	return r, nil
}

const (
	records store.Table[record] = "receipt"
	// Members are a person's id or nothing, a slash, the time counted down, and the receipt's id.
	newestFirst store.Index = "receipt"
	// Members are the time at which to try sealing an open receipt, and its id.
	toSeal store.Index = "receipt-to-seal"
)

const (
	// only is the id in a table that has one record.
	only      = "current"
	stampSize = 16
	// Guards confirm within milliseconds, and reconnect within seconds.
	firstSeal = time.Minute
)

func stamp(micros int64) string { return fmt.Sprintf("%0*x", stampSize, micros) }

func (b Book) expiry(r *adminv1.Receipt) time.Time {
	return r.Committed.AsTime().Add(b.Config.Audit.Retention.AsDuration())
}

// Issue stores a receipt and asks guards to confirm it, so it must follow the
// change's cutoffs. If only one resource's tokens were ended, name it. [Book.Get] adds the servers.
func (b Book) Issue(tx *store.Tx, r *adminv1.Receipt, resource string) (err error) {
	now := time.Now()
	r.Issuer, r.Committed = b.Config.Issuer, timestamppb.New(now)
	rec := &record{}
	if EndsTokens(r) {
		e, err := b.currentEdition(tx, now)
		if err != nil {
			return err
		}
		if resource != "" {
			r.Servers = e.exposed(e.reachedFrom(b.Registry.Cached().Policy, resource), now)
		} else if rec.Edition, err = e.id, b.keep(tx, e, now); err != nil {
			return err
		}
		if err := journal.Publish(tx, journal.Entry{Receipt: journal.Receipt{ID: r.Id, Server: resource}}); err != nil {
			return err
		}
	}
	expires, position := b.expiry(r), "/"+stamp(math.MaxInt64-now.UnixMicro())+r.Id
	newestFirst.Add(tx, position, expires)
	for _, e := range r.Effects {
		if e.Person != "" {
			newestFirst.Add(tx, e.Person+position, expires)
		}
	}
	toSeal.Add(tx, stamp(now.Add(firstSeal).UnixMicro())+r.Id, expires)
	rec.Receipt, err = proto.Marshal(r)
	r.Servers = nil
	// Replicas copy the records that this commit writes, as they are by then. Both are needed if it has been sealed.
	return errors.Join(err, records.Put(tx, r.Id, rec, expires), sealed.Put(tx, r.Id, &packed{}, expires))
}

// Get returns a receipt as it stands and its signed form, or [store.ErrNotFound].
func (b Book) Get(ctx context.Context, id string) (r *adminv1.Receipt, signed string, err error) {
	read := b.reader(ctx)
	err = b.Store.Update(ctx, func(tx *store.Tx) error {
		s, err := read.get(tx, id)
		if err != nil {
			return err
		}
		r = s.receipt
		signed, err = b.sign(tx, s)
		return err
	})
	return r, signed, err
}

// Seal signs the receipts that have become final while nobody was looking.
func (b Book) Seal(ctx context.Context, now time.Time) error {
	read := b.reader(ctx)
	for {
		members, err := toSeal.Page(b.Store.View(ctx), "", "", 100)
		if err != nil || len(members) == 0 {
			return err
		}
		for _, m := range members {
			if m[:stampSize] > stamp(now.UnixMicro()) {
				return nil
			}
			if err := b.Store.Update(ctx, func(tx *store.Tx) error { return b.trySeal(tx, read, m, now) }); err != nil {
				return err
			}
		}
	}
}

func (b Book) trySeal(tx *store.Tx, read reader, member string, now time.Time) error {
	id := member[stampSize:]
	toSeal.Remove(tx, member)
	s, err := read.get(tx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case s.receipt.Final:
		_, err = b.sign(tx, s)
		return err
	}
	toSeal.Add(tx, stamp(max(s.settles.UnixMicro(), now.UnixMicro()+1))+id, b.expiry(s.receipt))
	return nil
}
