// Package journal carries changes from the replica that makes them to every
// replica, through the store's log. The log is kept for as long as a
// revocation matters, so reading it from the start gives all that do.
package journal

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// An Entry is one change.
type Entry struct {
	At      time.Time           `json:"at"`
	Cutoffs []revocation.Cutoff `json:"cutoffs,omitempty"`
	// Reload says that the registry has changed.
	Reload bool `json:"reload,omitzero"`
	// Receipt asks guards to confirm that the entries before this one are in force.
	Receipt Receipt `json:"receipt,omitzero"`
}

// A Receipt names a receipt, and the one resource that it is about, if it is not about all.
type Receipt struct {
	ID     string `json:"id"`
	Server string `json:"server,omitzero"`
}

// Publish adds an entry to the same commit as the change that it announces.
func Publish(tx *store.Tx, e Entry) error {
	e.At = time.Now()
	value, err := json.Marshal(e)
	tx.Append(value)
	return err
}

// Cut publishes cutoffs.
func Cut(tx *store.Tx, cutoffs ...revocation.Cutoff) error {
	return Publish(tx, Entry{Cutoffs: cutoffs})
}

// A Position is a place in the sequence of changes that a follower has
// applied. Any number of readers can walk it, each at its own pace.
type Position struct {
	ready chan struct{}
	entry Entry
	next  *Position
}

// Ready is closed once there is a change after this position.
func (p *Position) Ready() <-chan struct{} { return p.ready }

// Next returns that change and the position after it. Wait for Ready first.
func (p *Position) Next() (Entry, *Position) { return p.entry, p.next }

const pageSize = 1000

// A Follower keeps one process up to date with the log.
type Follower struct {
	Revoked revocation.Set

	store  *store.Store
	reload func(context.Context) error
	logger *slog.Logger

	applying chan struct{} // a lock that a caller can stop waiting for
	cursor   atomic.Uint64
	latest   atomic.Pointer[Position]

	mu       sync.Mutex
	receipts []Entry // the recent entries that have one
}

// NewFollower returns a follower that calls reload whenever the registry may have changed.
func NewFollower(s *store.Store, reload func(context.Context) error, logger *slog.Logger) *Follower {
	f := &Follower{store: s, reload: reload, logger: logger, applying: make(chan struct{}, 1)}
	f.latest.Store(&Position{ready: make(chan struct{})})
	return f
}

// Latest returns the position after all that has been applied.
func (f *Follower) Latest() *Position { return f.latest.Load() }

// CatchUp applies every change that any replica had acknowledged when it was
// called. When there is none, it costs one read of a counter.
func (f *Follower) CatchUp(ctx context.Context) error {
	before := f.cursor.Load()
	head, err := f.store.Head(ctx)
	if err != nil {
		return fmt.Errorf("read from the store: %w", err)
	}
	if head == before {
		return nil
	}
	select {
	case f.applying <- struct{}{}:
		defer func() { <-f.applying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if head < before && f.cursor.Load() == before {
		if err := f.apply(ctx, []Entry{{Reload: true}}, 0); err != nil {
			return err
		}
		f.logger.Error("the store has lost changes that it acknowledged; repeat recent revocations and policy changes", "had", before, "has", head)
	}
	for f.cursor.Load() < head {
		if err := f.applyPage(ctx, head); err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) applyPage(ctx context.Context, head uint64) error {
	cursor := f.cursor.Load()
	page, err := f.store.Read(ctx, cursor, pageSize, 0)
	if err != nil {
		return fmt.Errorf("read the store's log: %w", err)
	}
	entries, err := decode(page)
	if err != nil {
		return err
	}
	if len(page) == 0 || page[0].Number != cursor+1 {
		// The entries between were trimmed, and one may have changed the registry.
		entries = append(entries, Entry{Reload: true})
	}
	if len(page) > 0 {
		head = page[len(page)-1].Number
	}
	return f.apply(ctx, entries, head)
}

func decode(page []store.Entry) ([]Entry, error) {
	entries := make([]Entry, len(page))
	for i, e := range page {
		if err := json.Unmarshal(e.Value, &entries[i]); err != nil {
			return nil, fmt.Errorf("decode log entry %d: %w", e.Number, err)
		}
	}
	return entries, nil
}

func (f *Follower) apply(ctx context.Context, entries []Entry, cursor uint64) error {
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Reload }) {
		if err := f.reload(ctx); err != nil {
			return err
		}
	}
	passed := make([]*Position, len(entries))
	for i, e := range entries {
		f.Revoked.Add(e.Cutoffs...)
		f.remember(e)
		p := f.latest.Load()
		p.entry, p.next, passed[i] = e, &Position{ready: make(chan struct{})}, p
		f.latest.Store(p.next)
	}
	// Last first, so that a reader wakes once and finds them all.
	for _, p := range slices.Backward(passed) {
		close(p.ready)
	}
	f.cursor.Store(cursor)
	return nil
}

// A guard that is away for longer than this has stopped serving, which its receipts say.
const receiptWindow = 2 * time.Minute

func (f *Follower) remember(e Entry) {
	if e.Receipt.ID == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.receipts = append(f.receipts, e)
	for len(f.receipts) > 0 && time.Since(f.receipts[0].At) > receiptWindow {
		f.receipts = f.receipts[1:]
	}
}

// RecentReceipts returns those that a guard may have missed while it reconnected.
// Their cutoffs are already in Revoked.
func (f *Follower) RecentReceipts() (recent []Receipt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.receipts {
		if time.Since(e.At) <= receiptWindow {
			recent = append(recent, e.Receipt)
		}
	}
	return recent
}

// Run applies changes as they happen, until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	for failing := false; ; {
		_, err := f.store.Read(ctx, f.cursor.Load(), 1, time.Second)
		if err == nil {
			err = f.CatchUp(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			f.logger.Error("cannot follow the store", "error", err)
		case err == nil && failing:
			f.logger.Info("following the store again")
		}
		if failing = err != nil; failing {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// Prune drops the changes that no token can be affected by at that time.
func (f *Follower) Prune(ctx context.Context, now time.Time) error {
	f.Revoked.Prune(now)
	for {
		page, err := f.store.Read(ctx, 0, pageSize, 0)
		if err != nil {
			return err
		}
		entries, err := decode(page)
		if err != nil {
			return err
		}
		old := 0
		for old < len(entries) && now.Sub(entries[old].At) > revocation.Retention {
			old++
		}
		if old == 0 {
			return nil
		}
		if err := f.store.Trim(ctx, page[old-1].Number); err != nil {
			return err
		}
	}
}
