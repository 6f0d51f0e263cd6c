// Package journal carries changes from the replica that makes them to every
// replica, through the store's log. The log is kept for as long as a
// revocation matters, so reading it from the start gives all that do.
package journal

import (
	"cmp"
	"context"
	"errors"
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
	// Wrote is set by a [Recorder], in an entry of its own at the end of a commit.
	Wrote footprint `json:"wrote,omitzero"`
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
	// OnLoss, if set, is called once lost entries have been put back, and again
	// until it succeeds. It must not call CatchUp.
	OnLoss func(context.Context, Loss) error

	store  *store.Store
	reload func(context.Context) error
	logger *slog.Logger

	applying chan struct{} // a lock that a caller can stop waiting for
	cursor   atomic.Uint64
	latest   atomic.Pointer[Position]

	// These are used only if the store can lose entries.
	recorder *Recorder
	tip      atomic.Pointer[string] // as it was before the last pass
	mark     atomic.Pointer[Mark]
	begun    atomic.Uint64 // counts the passes over the log
	finished uint64        // the last pass that succeeded
	copies   copies

	mu       sync.Mutex
	receipts []Entry // the recent entries that have one
}

// NewFollower returns a follower that calls reload whenever the registry may have changed.
func NewFollower(s *store.Store, reload func(context.Context) error, logger *slog.Logger) *Follower {
	f := &Follower{store: s, reload: reload, logger: logger, applying: make(chan struct{}, 1)}
	f.latest.Store(&Position{ready: make(chan struct{})})
	f.recorder, _ = s.Driver.(*Recorder)
	f.copies.records = map[string]copiedRecord{}
	f.mark.Store(&Mark{})
	return f
}

// Mark names the last entry that has been applied from a [Recorder].
func (f *Follower) Mark() Mark { return *f.mark.Load() }

// Latest returns the position after all that has been applied.
func (f *Follower) Latest() *Position { return f.latest.Load() }

// CatchUp applies every change that any replica had acknowledged when it was
// called. When there is none, it costs one small read.
func (f *Follower) CatchUp(ctx context.Context) error {
	if moved, err := f.moved(ctx); err != nil {
		return fmt.Errorf("read from the store: %w", err)
	} else if !moved {
		return nil
	}
	return f.pass(ctx)
}

func (f *Follower) moved(ctx context.Context) (bool, error) {
	if f.recorder == nil {
		head, err := f.store.Head(ctx)
		return head > f.cursor.Load(), err
	}
	tip, err := f.recorder.tip(ctx)
	seen := f.tip.Load()
	return seen == nil || *seen != string(tip), err
}

// pass reads the log to its end. Callers that wait together share one pass.
func (f *Follower) pass(ctx context.Context) error {
	earlier := f.begun.Load()
	select {
	case f.applying <- struct{}{}:
		defer func() { <-f.applying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if f.finished > earlier {
		return nil
	}
	this := f.begun.Add(1)
	var tip []byte
	if f.recorder != nil {
		var err error
		if tip, err = f.recorder.tip(ctx); err == nil {
			err = f.mend(ctx)
		}
		if err != nil {
			f.tip.Store(nil)
			return err
		}
	}
	head, err := f.store.Head(ctx)
	for err == nil && f.cursor.Load() < head {
		err = f.applyPage(ctx, head)
	}
	if err == nil {
		f.finished = this
		f.tip.Store(new(string(tip)))
	}
	return err
}

func (f *Follower) applyPage(ctx context.Context, head uint64) error {
	cursor := f.cursor.Load()
	page, err := f.store.Read(ctx, cursor, pageSize, 0)
	if err != nil {
		return fmt.Errorf("read the store's log: %w", err)
	}
	if f.recorder != nil {
		// A failover since the pass began would join two histories.
		if intact, err := f.copies.last().inPlace(ctx, f.store); err != nil || !intact {
			return cmp.Or(err, errUnsteady)
		}
	}
	entries, err := decode(page)
	if err != nil {
		return err
	}
	changes := entries
	if len(page) == 0 || page[0].Number != cursor+1 {
		// The entries between were trimmed, and one may have changed the registry.
		changes = append(changes, Entry{Reload: true})
	}
	if len(page) > 0 {
		head = page[len(page)-1].Number
	}
	if err := f.apply(ctx, changes, head); err != nil || f.recorder == nil {
		return err
	}
	// Guards do not wait for the copy. If it fails, the page is applied again.
	if err := f.copies.add(ctx, f.recorder, page, entries); err != nil {
		f.cursor.Store(cursor)
		return fmt.Errorf("read from the store: %w", err)
	}
	if f.copies.last() == (Mark{}) {
		f.copies.before.Number = head // all of the log was trimmed before this process began
	}
	f.mark.Store(new(f.copies.last()))
	return nil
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
	for failure := error(nil); ; {
		_, err := f.store.Read(ctx, f.cursor.Load(), 1, time.Second)
		if err == nil {
			err = f.pass(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && (failure == nil || errors.Is(err, ErrRolledBack) && !errors.Is(failure, ErrRolledBack)):
			f.logger.Error("cannot follow the store", "error", err)
		case err == nil && failure != nil:
			f.logger.Info("following the store again")
		}
		if failure = err; err != nil {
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
