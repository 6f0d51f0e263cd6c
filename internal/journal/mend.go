package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// ErrRolledBack means that the store has lost more than a follower can put back.
var ErrRolledBack = errors.New("the store has been emptied or rolled back; bring its data back, or restart emas to be told how to go on")

var errUnsteady = errors.New("the store's log went back while it was being read")

// A Loss is a run of entries that a follower had applied, and the store then lost.
type Loss struct {
	Entries int
	Cutoffs []revocation.Cutoff
	// Overtaken are the keys of the records that were not put back, because a
	// later change had been made to what the store was left with.
	Overtaken []string
}

// mend puts back the entries that have vanished from the log, with all that their commits wrote.
func (f *Follower) mend(ctx context.Context) error {
	intact, err := f.copies.last().inPlace(ctx, f.recorder)
	if err != nil {
		return err
	}
	if intact {
		f.recorder.rolledBack.Store(false)
		f.copies.expire()
		return nil
	}
	kept, err := f.survivors(ctx)
	if f.recorder.rolledBack.Store(errors.Is(err, ErrRolledBack)); err != nil {
		return err
	}
	lost := f.copies.entries[kept:]
	loss := Loss{Entries: len(lost)}
	for _, e := range lost {
		loss.Cutoffs = append(loss.Cutoffs, e.Cutoffs...)
	}
	// A conflict is usually another replica doing the same.
	for range 5 {
		if loss.Overtaken, err = f.putBack(ctx, lost); !errors.Is(err, store.ErrConflict) {
			break
		}
	}
	if err == nil && f.OnLoss != nil {
		err = f.OnLoss(ctx, loss)
	}
	if err != nil {
		return fmt.Errorf("put back what the store has lost: %w", err)
	}
	f.copies.keep(kept)
	return f.apply(ctx, []Entry{{Reload: true}}, f.copies.last().Number)
}

// survivors returns how many of the copied entries the log still has.
func (f *Follower) survivors(ctx context.Context) (int, error) {
	c := &f.copies
	if intact, err := c.before.inPlace(ctx, f.recorder); err != nil {
		return 0, err
	} else if !intact {
		return 0, ErrRolledBack
	}
	present := map[Mark]bool{}
	err := scan(ctx, f.store, c.before.Number, func(e store.Entry, _ Entry) { present[markOf(e)] = true })
	kept := slices.IndexFunc(c.entries, func(e copiedEntry) bool { return !present[e.mark] })
	switch {
	case err != nil:
		return 0, err
	case kept < 0:
		return 0, errUnsteady
	case c.entries[kept].mark.Number == 1:
		return 0, ErrRolledBack
	}
	return kept, nil
}

func (f *Follower) putBack(ctx context.Context, lost []copiedEntry) (overtaken []string, err error) {
	missing, written := map[string]bool{}, map[string]bool{}
	for _, e := range lost {
		missing[e.mark.Digest] = true
		for _, w := range e.Wrote.Writes {
			written[w.Key] = true
		}
	}
	// The records are read before the log, so that the commit fails on any change that the log does not show.
	keys := append(slices.Collect(maps.Keys(written)), tipKey)
	values, err := f.recorder.Get(ctx, keys)
	if err != nil {
		return nil, err
	}
	batch := store.Batch{Critical: true}
	for i, key := range keys {
		batch.Checks = append(batch.Checks, store.Check{Key: key, Version: values[i]})
	}
	rewritten := map[string]bool{}
	err = scan(ctx, f.store, lost[0].mark.Number-1, func(raw store.Entry, e Entry) {
		if digest := markOf(raw).Digest; missing[digest] {
			missing[digest] = false
			return
		}
		for _, w := range e.Wrote.Writes {
			rewritten[w.Key] = true
		}
	})
	if err != nil {
		return nil, err
	}
	for _, e := range lost {
		if !missing[e.mark.Digest] {
			continue
		}
		batch.Log, batch.Members = append(batch.Log, e.raw), append(batch.Members, e.Wrote.Members...)
		for _, w := range e.Wrote.Writes {
			switch record := f.copies.records[w.Key]; {
			case record.entry != e.mark.Number:
			case rewritten[w.Key]:
				overtaken = append(overtaken, w.Key)
			default:
				batch.Writes = append(batch.Writes, record.Write)
			}
		}
	}
	if len(batch.Log) == 0 {
		return nil, nil
	}
	// The entries go back as they were, which is how the other replicas know them.
	return overtaken, f.recorder.commitWithTip(ctx, batch)
}

// scan visits every entry after a number.
func scan(ctx context.Context, d store.Driver, after uint64, visit func(store.Entry, Entry)) error {
	for {
		page, err := d.Read(ctx, after, pageSize, 0)
		if err != nil || len(page) == 0 {
			return err
		}
		entries, err := decode(page)
		if err != nil {
			return err
		}
		for i, e := range entries {
			visit(page[i], e)
		}
		after = page[len(page)-1].Number
	}
}
