package crowd

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/emas/emas/internal/store"
)

// A heldStore keeps commits in memory, and then writes them all in order of key.
// Random order would rewrite most of a B-tree at every commit. Until then, only Get sees them.
type heldStore struct {
	store.Driver

	mu      sync.RWMutex
	writes  map[string]store.Write
	members []store.Member
	log     [][]byte
}

func hold(d store.Driver) *heldStore { return &heldStore{Driver: d, writes: map[string]store.Write{}} }

func (h *heldStore) Get(ctx context.Context, keys []string) ([][]byte, error) {
	values, err := h.Driver.Get(ctx, keys)
	if err != nil {
		return nil, err
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	for i, key := range keys {
		if w, ok := h.writes[key]; ok {
			values[i] = w.Value
		}
	}
	return values, nil
}

// Commit checks only the records that it holds, since nothing else is writing.
func (h *heldStore) Commit(_ context.Context, b *store.Batch) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range b.Checks {
		if w, ok := h.writes[c.Key]; ok && ((w.Value == nil) != (len(c.Version) == 0) || !bytes.HasPrefix(w.Value, c.Version)) {
			return store.ErrConflict
		}
	}
	for _, w := range b.Writes {
		w.Expires = nextHour(w.Expires)
		h.writes[w.Key] = w
	}
	for _, m := range b.Members {
		m.Expires = nextHour(m.Expires)
		h.members = append(h.members, m)
	}
	h.log = append(h.log, b.Log...)
	return nil
}

// nextHour puts off reclaiming, so that the list of expiries is written in order too.
func nextHour(expires time.Time) time.Time {
	if expires.IsZero() {
		return expires
	}
	return expires.Add(time.Hour - 1).Truncate(time.Hour)
}

func (h *heldStore) flush(ctx context.Context) (err error) {
	const perCommit = 10_000
	commit := func(b *store.Batch) {
		if err == nil {
			err = h.Driver.Commit(ctx, b)
		}
	}
	// Stable, so that removing a member still follows adding it.
	slices.SortStableFunc(h.members, func(a, b store.Member) int { return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Name, b.Name)) })
	for members := range slices.Chunk(h.members, perCommit) {
		commit(&store.Batch{Members: members})
	}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(h.writes)), perCommit) {
		b := &store.Batch{}
		for _, key := range keys {
			b.Writes = append(b.Writes, h.writes[key])
		}
		commit(b)
	}
	for entries := range slices.Chunk(h.log, perCommit) {
		commit(&store.Batch{Log: entries, Critical: true})
	}
	return err
}
