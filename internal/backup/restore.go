package backup

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

// A Backup is a file that is whole and genuine, and can be restored once.
type Backup struct {
	*Summary

	file     io.ReadSeeker
	registry *registry.Restore
}

// Open reads all of a file, and refuses it unless it is a backup, unaltered, under that master key.
func Open(file io.ReadSeeker, master *keys.Master) (*Backup, error) {
	summary, err := Inspect(file)
	if err != nil {
		return nil, err
	}
	reg, err := registry.NewRestore(summary.registry, master)
	if err != nil {
		return nil, err
	}
	if !hmac.Equal([]byte(summary.mac), []byte(reg.Keys.MAC(macPurpose, summary.digest))) {
		return nil, errors.New("the backup has been altered since it was written")
	}
	return &Backup{summary, file, reg}, nil
}

const (
	batchItems = 1000
	batchBytes = 4 << 20
)

// Begin claims an empty store, which cannot then be served until Restore has succeeded.
func (b *Backup) Begin(ctx context.Context, s *store.Store) error {
	return b.registry.Begin(ctx, s, b.digest)
}

// A Mender changes some of the records once they have all been written.
type Mender struct {
	Picks func(key string) (id string, ok bool)
	Mend  func(tx *store.Tx, ids []string) error
}

// Restore fills the store that Begin has claimed.
// It tells progress how many items it has written.
func (b *Backup) Restore(ctx context.Context, s *store.Store, log *audit.Log, m Mender, progress func(items int)) error {
	picked, err := b.copy(ctx, s, m, progress)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(picked, batchItems/4) {
		if err := s.Update(ctx, func(tx *store.Tx) error { return m.Mend(tx, ids) }); err != nil {
			return err
		}
	}
	event := audit.Event{
		Type: "store.restored", Actor: "emas restore",
		Reason: fmt.Sprintf("from the backup taken at %s; later changes are lost", b.Taken.Format(time.RFC3339)),
	}
	if err := b.registry.Finish(ctx, s, log, event); err != nil {
		return err
	}
	log.SignWith(func() *token.Signer { return b.registry.Keys.Signer(token.ES256) })
	return nil
}

// copy writes the items, and returns the ids of those to mend.
func (b *Backup) copy(ctx context.Context, s *store.Store, m Mender, progress func(items int)) (picked []string, err error) {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	batch, size, done := &store.Batch{}, 0, 0
	again, err := read(b.file, func(i store.Item) error {
		if id, ok := m.Picks(i.Name); ok && i.Index == "" {
			picked = append(picked, id)
		}
		batch.Add(i)
		if size, done = size+len(i.Value), done+1; done%batchItems != 0 && size < batchBytes && done < b.Items {
			return nil
		}
		if err := s.Commit(ctx, batch); err != nil {
			return fmt.Errorf("write to the store: %w", err)
		}
		batch, size = &store.Batch{}, 0
		progress(done)
		return ctx.Err()
	})
	if err == nil && again.digest != b.digest {
		err = errors.New("the file changed while it was being restored; empty the store and try again")
	}
	return picked, err
}
