package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrNotFound means that a record is absent or has expired.
var ErrNotFound = errors.New("not found")

// A stored record is its format (1 byte), its version (8), its expiry in Unix
// milliseconds (8) and then JSON. Versions are random, so neither expiry nor a
// failover can bring an old one back.
const (
	format     = 1
	versionEnd = 9
	headerEnd  = 17
)

// A Table is a named set of records of one type.
type Table[Record any] string

// Key returns the key of a record, for [Tx.Load].
func (t Table[Record]) Key(id string) string { return string(t) + "/" + id }

// Get returns a record, or [ErrNotFound].
func (t Table[Record]) Get(tx *Tx, id string) (*Record, error) {
	key := t.Key(id)
	if err := tx.Load(key); err != nil {
		return nil, err
	}
	return t.Decode(tx.values[key])
}

// Decode returns the record in a value as a driver holds it, or [ErrNotFound].
func (t Table[Record]) Decode(value []byte) (*Record, error) {
	if value == nil {
		return nil, ErrNotFound
	}
	if len(value) < headerEnd || value[0] != format {
		return nil, fmt.Errorf("a record in %s is not in format %d; if a newer emas wrote it, upgrade this one", t, format)
	}
	if expires := expiryOf(value); !expires.IsZero() && !expires.After(time.Now()) {
		return nil, ErrNotFound
	}
	record := new(Record)
	if err := json.Unmarshal(value[headerEnd:], record); err != nil {
		return nil, fmt.Errorf("decode a record in %s: %w", t, err)
	}
	return record, nil
}

func expiryOf(value []byte) time.Time {
	if millis := int64(binary.BigEndian.Uint64(value[versionEnd:])); millis != 0 {
		return time.UnixMilli(millis)
	}
	return time.Time{}
}

// GetOrZero is Get, but a missing record is an empty one.
func (t Table[Record]) GetOrZero(tx *Tx, id string) (*Record, error) {
	record, err := t.Get(tx, id)
	if errors.Is(err, ErrNotFound) {
		return new(Record), nil
	}
	return record, err
}

// GetAll returns those of the records that exist, in order, in one round trip.
func (t Table[Record]) GetAll(tx *Tx, ids []string) ([]*Record, error) {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = t.Key(id)
	}
	if err := tx.Load(keys...); err != nil {
		return nil, err
	}
	var records []*Record
	for _, key := range keys {
		switch record, err := t.Decode(tx.values[key]); {
		case err == nil:
			records = append(records, record)
		case !errors.Is(err, ErrNotFound):
			return nil, err
		}
	}
	return records, nil
}

// Put stores a record until it expires, or for good if expires is zero.
func (t Table[Record]) Put(tx *Tx, id string, record *Record, expires time.Time) error {
	body, err := json.Marshal(record, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode a record for %s: %w", t, err)
	}
	value := append(make([]byte, 0, headerEnd+len(body)), format)
	value = binary.BigEndian.AppendUint64(value, rand.Uint64())
	value = binary.BigEndian.AppendUint64(value, uint64(Millis(expires)))
	tx.write(Write{Key: t.Key(id), Value: append(value, body...), Expires: expires})
	return nil
}

// UndoOnDoubt is for a record that has been read and is about to be put. If the commit
// fails in a way that may still have written it, it is put back, unless it has changed again.
func (t Table[Record]) UndoOnDoubt(tx *Tx, id string) {
	key := t.Key(id)
	before := tx.values[key]
	tx.OnDoubt(func() {
		undo := &Batch{Checks: []Check{{key, tx.values[key][:versionEnd]}}, Writes: []Write{{key, before, expiryOf(before)}}}
		_ = tx.driver.Commit(context.WithoutCancel(tx.ctx), undo) // the caller gets the first error
	})
}

// Delete removes a record.
func (t Table[Record]) Delete(tx *Tx, id string) { tx.write(Write{Key: t.Key(id)}) }
