package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A Store is a driver with transactions.
type Store struct {
	Driver
}

// A Tx remembers what it has read and holds back what it writes. It sees its
// own writes to records. It is not safe for concurrent use.
type Tx struct {
	ctx       context.Context
	driver    Driver
	values    map[string][]byte
	batch     Batch
	committed []func()
	doubted   []func()
}

// View returns a transaction for reading. Nothing written to it is kept.
func (s *Store) View(ctx context.Context) *Tx {
	return &Tx{ctx: ctx, driver: s.Driver, values: map[string][]byte{}}
}

const updateAttempts = 50

// Update runs change and commits its writes, provided that no record it read
// has changed meanwhile. Otherwise it runs change again, so change must have
// no effects outside the transaction. If change fails, nothing is written.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	for attempt := range updateAttempts {
		tx := s.View(ctx)
		if err := change(tx); err != nil {
			return err
		}
		if err := tx.commit(); !errors.Is(err, ErrConflict) {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(attempt+1) * time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return fmt.Errorf("gave up after %d attempts: %w", updateAttempts, ErrConflict)
}

func (tx *Tx) commit() error {
	if b := &tx.batch; len(b.Writes)+len(b.Members)+len(b.Log) > 0 {
		// A caller that hangs up must not leave us unsure of what was written.
		if err := tx.driver.Commit(context.WithoutCancel(tx.ctx), b); err != nil {
			if !errors.Is(err, ErrConflict) {
				for _, f := range tx.doubted {
					f()
				}
			}
			return fmt.Errorf("write to the store: %w", err)
		}
	}
	for _, f := range tx.committed {
		f()
	}
	return nil
}

// Load reads several records in one round trip, for later calls of [Table.Get].
func (tx *Tx) Load(keys ...string) error {
	var missing []string
	for _, key := range keys {
		if _, ok := tx.values[key]; !ok {
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	values, err := tx.driver.Get(tx.ctx, missing)
	if err != nil {
		return fmt.Errorf("read from the store: %w", err)
	}
	if len(tx.values) == 0 && len(missing) > 8 { // a page of records
		tx.values = make(map[string][]byte, len(missing))
	}
	tx.batch.Checks = slices.Grow(tx.batch.Checks, len(missing))
	for i, key := range missing {
		tx.values[key] = values[i]
		tx.batch.Checks = append(tx.batch.Checks, Check{key, values[i][:min(versionEnd, len(values[i]))]})
	}
	return nil
}

func (tx *Tx) write(w Write) {
	tx.values[w.Key] = w.Value
	tx.batch.Writes = append(tx.batch.Writes, w)
}

// Append adds an entry to the log. Whatever other replicas must hear of is critical.
func (tx *Tx) Append(entry []byte) {
	tx.batch.Log = append(tx.batch.Log, entry)
	tx.batch.Critical = true
}

// Critical marks the commit as one that must not be lost; see [Batch].
func (tx *Tx) Critical() { tx.batch.Critical = true }

// Replicate marks the commit as one that a failover must not lose; see [Batch].
func (tx *Tx) Replicate() { tx.batch.Replicated = true }

// OnCommit runs f once the transaction has succeeded.
func (tx *Tx) OnCommit(f func()) { tx.committed = append(tx.committed, f) }

// OnDoubt runs f if the commit fails in a way that may still have written it.
func (tx *Tx) OnDoubt(f func()) { tx.doubted = append(tx.doubted, f) }

// An Index is a named, ordered set of strings.
type Index string

// Add puts name in the index until it expires.
func (i Index) Add(tx *Tx, name string, expires time.Time) {
	tx.batch.Members = append(tx.batch.Members, Member{Index: string(i), Name: name, Expires: expires})
}

// Remove takes name out of the index.
func (i Index) Remove(tx *Tx, name string) {
	tx.batch.Members = append(tx.batch.Members, Member{Index: string(i), Name: name, Remove: true})
}

// Page returns up to limit names that follow after and start with prefix. It
// may include expired ones, and the commit does not depend on it.
func (i Index) Page(tx *Tx, prefix, after string, limit int) ([]string, error) {
	names, err := tx.driver.Range(tx.ctx, string(i), prefix, after, limit)
	if err != nil {
		return nil, fmt.Errorf("read the index %s: %w", i, err)
	}
	return names, nil
}
