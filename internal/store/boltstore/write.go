package boltstore

import (
	"bytes"
	"context"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/emas/emas/internal/store"
)

type commit struct {
	batch *store.Batch
	err   error
}

// Commit implements [store.Driver].
func (d *Driver) Commit(ctx context.Context, b *store.Batch) error {
	c := &commit{batch: b}
	if err := d.commits.Do(ctx, c); err != nil {
		return err
	}
	return c.err
}

// commitGroup writes all the waiting batches with one sync.
func (d *Driver) commitGroup(group []*commit) {
	var last uint64
	err := d.db.Update(func(tx *bolt.Tx) error {
		w := writer{tx.Bucket(dataBucket), tx.Bucket(expiryBucket), tx.Bucket(logBucket)}
		for _, c := range group {
			if c.err = w.check(c.batch); c.err == nil {
				if err := w.apply(c.batch); err != nil {
					return err
				}
			}
		}
		last = w.log.Sequence()
		return nil
	})
	switch {
	case err != nil && len(group) > 1:
		// One bad batch, or one too large for the disk, must not fail the others.
		for i := range group {
			d.commitGroup(group[i : i+1])
		}
	case err != nil:
		group[0].err = err
	case last != d.head.Load().number:
		close(d.head.Swap(&head{last, make(chan struct{})}).moved)
	}
}

type writer struct {
	data, expiry, log *bolt.Bucket
}

func (w writer) check(b *store.Batch) error {
	for _, check := range b.Checks {
		stored := w.data.Get(recordKey(check.Key))
		if (stored == nil) != (len(check.Version) == 0) || stored != nil && !bytes.HasPrefix(stored[stampSize:], check.Version) {
			return store.ErrConflict
		}
	}
	return nil
}

func (w writer) apply(b *store.Batch) error {
	for _, write := range b.Writes {
		if err := w.set(recordKey(write.Key), write.Value, write.Value == nil, write.Expires); err != nil {
			return err
		}
	}
	for _, m := range b.Members {
		if err := w.set(memberKey(m.Index, m.Name), nil, m.Remove, m.Expires); err != nil {
			return err
		}
	}
	for _, entry := range b.Log {
		n, err := w.log.NextSequence()
		if err != nil {
			return err
		}
		if err := w.log.Put(number(n), entry); err != nil {
			return err
		}
	}
	return nil
}

var never = number(0)

// set writes or removes a key, touching the expiry bucket only if its expiry changes.
func (w writer) set(key, value []byte, remove bool, expires time.Time) error {
	before, after := never, never
	if stored := w.data.Get(key); stored != nil {
		before = stored[:stampSize]
	}
	if !remove {
		after = number(uint64(store.Millis(expires)))
	}
	if !bytes.Equal(before, after) {
		if err := w.expiry.Delete(slices.Concat(before, key)); err != nil {
			return err
		}
		if !bytes.Equal(after, never) {
			if err := w.expiry.Put(slices.Concat(after, key), nil); err != nil {
				return err
			}
		}
	}
	if remove {
		return w.data.Delete(key)
	}
	return w.data.Put(key, slices.Concat(after, value))
}

// Trim implements [store.Driver].
func (d *Driver) Trim(ctx context.Context, through uint64) error {
	return d.dropBelow(ctx, logBucket, number(through+1), func(*bolt.Tx, []byte) error { return nil })
}

// Sweep implements [store.Driver].
func (d *Driver) Sweep(ctx context.Context) error {
	return d.dropBelow(ctx, expiryBucket, number(uint64(time.Now().UnixMilli()+1)), func(tx *bolt.Tx, key []byte) error {
		return tx.Bucket(dataBucket).Delete(key[stampSize:])
	})
}

// dropBelow deletes a bucket's keys below end, in steps short enough not to hold up commits.
func (d *Driver) dropBelow(ctx context.Context, bucket, end []byte, also func(tx *bolt.Tx, key []byte) error) error {
	const step = 500
	for ctx.Err() == nil {
		var keys [][]byte
		err := d.db.Update(func(tx *bolt.Tx) error {
			b := tx.Bucket(bucket)
			c := b.Cursor()
			for key, _ := c.First(); key != nil && bytes.Compare(key, end) < 0 && len(keys) < step; key, _ = c.Next() {
				keys = append(keys, key)
			}
			for _, key := range keys {
				if err := also(tx, key); err != nil {
					return err
				}
				if err := b.Delete(key); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || len(keys) < step {
			return err
		}
	}
	return ctx.Err()
}
