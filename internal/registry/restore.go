package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// The record names the backup of a restore that has begun. The commit that
// deletes it is the one that writes the registry, without which nothing is served.
const unfinished store.Table[string] = "restoring"

var errUnfinished = errors.New("a restore into this store did not finish; run `emas restore` again with the same file, or empty the store")

// refuseIfIn returns the refusal if the table has its one record.
func refuseIfIn[Record any](tx *store.Tx, table store.Table[Record], refusal error) error {
	_, err := table.Get(tx, recordID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return cmp.Or(err, refusal)
}

// RecordKey is where the store keeps the registry. It is for [NewRestore], and is not to be copied.
func RecordKey() string { return records.Key(recordID) }

// A Restore puts a backup's registry into an empty store.
type Restore struct {
	// Keys is the ring as it was in the backup and, after Finish, the one in force.
	Keys *keys.Ring

	record record
	master *keys.Master
}

// NewRestore reads a registry's stored value, and refuses one that master does not open.
func NewRestore(value []byte, master *keys.Master) (*Restore, error) {
	stored, err := records.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("read the registry: %w", err)
	}
	r := &Restore{record: *stored, master: master}
	r.Keys, err = keys.OpenRing(master, r.record.Keys)
	return r, err
}

// KeysIn opens the keys in a registry's stored value.
func (r *Registry) KeysIn(value []byte) (*keys.Ring, error) {
	read, err := NewRestore(value, r.master)
	if err != nil {
		return nil, err
	}
	return read.Keys, nil
}

// ErrNotEmpty refuses a restore that would mix two stores.
var ErrNotEmpty = errors.New("the store already has data; restore into a data_dir with no emas.db, or a Redis with no keys under the prefix, before emas first serves from it")

// Begin marks the store as not to be served. It must be empty, or hold an
// unfinished restore of the same backup.
func (r *Restore) Begin(ctx context.Context, s *store.Store, backup string) error {
	return s.Update(ctx, func(tx *store.Tx) error {
		switch begun, err := unfinished.Get(tx, recordID); {
		case err == nil && *begun == backup:
			return nil
		case err == nil:
			return errUnfinished
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		if err := refuseIfIn(tx, records, ErrNotEmpty); err != nil {
			return err
		}
		if err := s.Dump(ctx, func(store.Item) error { return ErrNotEmpty }); err != nil {
			return err
		}
		tx.Critical()
		return unfinished.Put(tx, recordID, &backup, time.Time{})
	})
}

// Leap returns a count above any that the lost store can have reached from
// this one. Counters follow the clock, but a burst of changes runs ahead of it.
func Leap(count uint64) uint64 {
	const longestBurst = 1_000_000
	return revocation.Next(count) + longestBurst
}

// Finish makes the store fit to serve, with nothing from before still valid.
// The keys are replaced because they may have been withdrawn since the backup.
func (r *Restore) Finish(ctx context.Context, s *store.Store, log *audit.Log, by audit.Event) error {
	c, draft := &change{record: &r.record}, r.Keys.Draft()
	c.Revision, draft.UnderNext = Leap(c.Revision), false
	c.signEveryoneOut(draft)
	err := draft.Withdraw(time.Now())
	if err != nil {
		return err
	}
	if c.Keys, err = draft.Seal(r.master); err != nil {
		return err
	}
	if r.Keys, err = keys.OpenRing(r.master, c.Keys); err != nil {
		return err
	}
	return s.Update(ctx, func(tx *store.Tx) error {
		if err := refuseIfIn(tx, records, ErrNotEmpty); err != nil {
			return err
		}
		unfinished.Delete(tx, recordID)
		return (&Registry{audit: log}).save(tx, c.record, c.cut, by)
	})
}
