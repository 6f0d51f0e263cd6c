package boltstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/emas/emas/internal/store"
)

// Dump implements [store.Dumper]. It reads from a copy, because an open transaction
// stops the file from growing, and so a slow reader would stop every commit.
func (d *Driver) Dump(ctx context.Context, each func(store.Item) error) error {
	snapshot, err := d.snapshot()
	if err != nil {
		return fmt.Errorf("copy the store: %w", err)
	}
	defer os.Remove(snapshot.Path()) // on Windows, an open file keeps its name
	defer snapshot.Close()
	return snapshot.View(func(tx *bolt.Tx) error {
		return tx.Bucket(dataBucket).ForEach(func(key, value []byte) error {
			item := store.Item{Name: string(key[1:]), Expires: int64(binary.BigEndian.Uint64(value))}
			if bytes.HasPrefix(key, recordKey("")) {
				item.Value = bytes.Clone(value[stampSize:])
			} else {
				item.Index, item.Name, _ = strings.Cut(item.Name, "\x00")
			}
			return cmp.Or(ctx.Err(), each(item))
		})
	})
}

// snapshot returns a copy that has no name, so that nothing is left behind.
func (d *Driver) snapshot() (*bolt.DB, error) {
	file, err := os.CreateTemp(filepath.Dir(d.db.Path()), ".snapshot-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	err = d.db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(file)
		return err
	})
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	return bolt.Open(file.Name(), 0o600, &bolt.Options{ReadOnly: true})
}
