// Package boltstore is the embedded driver: one bbolt file, for one process.
package boltstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/emas/emas/internal/store"
)

// Records and index members share one bucket, told apart by their first byte,
// and each value starts with its expiry. The expiry bucket lists their keys by time.
var (
	dataBucket   = []byte("data")
	expiryBucket = []byte("expiry")
	logBucket    = []byte("log")
)

const stampSize = 8

func recordKey(key string) []byte         { return []byte("r" + key) }
func memberKey(index, name string) []byte { return []byte("i" + index + "\x00" + name) }
func number(n uint64) []byte              { return binary.BigEndian.AppendUint64(nil, n) }

// A Driver implements [store.Driver].
type Driver struct {
	db      *bolt.DB
	commits *store.Queue[*commit]
	head    atomic.Pointer[head]
}

type head struct {
	number uint64
	moved  chan struct{} // closed when there is a newer head
}

// Open opens or creates the file at path.
func Open(path string) (*Driver, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType, NoStatistics: true})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another emas; stop that one, or use Redis to run several", path)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d := &Driver{db: db}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{dataBucket, expiryBucket, logBucket} {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		d.head.Store(&head{tx.Bucket(logBucket).Sequence(), make(chan struct{})})
		return nil
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare %s: %w", path, err), db.Close())
	}
	d.commits = store.NewQueue(d.commitGroup)
	return d, nil
}

// Close waits for the commit in progress and unlocks the file.
func (d *Driver) Close() error {
	d.commits.Close()
	return d.db.Close()
}

// Get implements [store.Driver].
func (d *Driver) Get(_ context.Context, keys []string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	return values, d.db.View(func(tx *bolt.Tx) error {
		data := tx.Bucket(dataBucket)
		for i, key := range keys {
			if stored := data.Get(recordKey(key)); stored != nil {
				values[i] = bytes.Clone(stored[stampSize:])
			}
		}
		return nil
	})
}

// Range implements [store.Driver].
func (d *Driver) Range(_ context.Context, index, prefix, after string, limit int) (names []string, err error) {
	within, skip := memberKey(index, prefix), len(memberKey(index, ""))
	err = d.db.View(func(tx *bolt.Tx) error {
		c := tx.Bucket(dataBucket).Cursor()
		key, _ := c.Seek(memberKey(index, max(prefix, after+"\x00")))
		for ; bytes.HasPrefix(key, within) && len(names) < limit; key, _ = c.Next() {
			names = append(names, string(key[skip:]))
		}
		return nil
	})
	return names, err
}

// Head implements [store.Driver].
func (d *Driver) Head(context.Context) (uint64, error) { return d.head.Load().number, nil }

// Read implements [store.Driver].
func (d *Driver) Read(ctx context.Context, after uint64, limit int, wait time.Duration) (entries []store.Entry, err error) {
	if h := d.head.Load(); h.number <= after && wait > 0 {
		select {
		case <-h.moved:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	last := d.head.Load().number // the file can be a moment ahead of Head
	err = d.db.View(func(tx *bolt.Tx) error {
		c := tx.Bucket(logBucket).Cursor()
		for key, value := c.Seek(number(after + 1)); key != nil && len(entries) < limit; key, value = c.Next() {
			if n := binary.BigEndian.Uint64(key); n <= last {
				entries = append(entries, store.Entry{Number: n, Value: bytes.Clone(value)})
			}
		}
		return nil
	})
	return entries, err
}
