// Package activity counts issued tokens and refusals by the minute, across replicas.
package activity

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/store"
)

const (
	// SaveInterval is how often to call [Tally.Save].
	SaveInterval = 15 * time.Second
	// Retention is how far back the counts go.
	Retention = 7 * 24 * time.Hour
)

// Counts are those of some stretch of time.
type Counts struct {
	Issued  uint64 `json:"issued,omitzero"`
	Refused uint64 `json:"refused,omitzero"`
}

type minutes [60]Counts

// An hour has each process's own totals, so a write that is repeated counts nothing twice.
type hour map[string]minutes

const hours store.Table[hour] = "activity"

func key(start time.Time) string { return strconv.FormatInt(start.Unix(), 10) }

// A Tally is one process's counts. It is safe for concurrent use.
type Tally struct {
	store   *store.Store
	process string

	counting sync.Mutex
	own      map[time.Time]*minutes // by the start of the hour

	saving sync.Mutex
	saved  map[time.Time]minutes
}

// New returns a tally that is at zero.
func New(s *store.Store) *Tally {
	return &Tally{store: s, process: rand.Text(), own: map[time.Time]*minutes{}, saved: map[time.Time]minutes{}}
}

// Count takes every audit event. It is on the token path, so it touches only memory.
func (t *Tally) Count(e *audit.Event) {
	add := Counts{Refused: e.Omitted}
	switch {
	case e.Type == "token.issued", e.Type == "id_jag.issued":
		add.Issued++
	case e.Type == audit.Refused:
		add.Refused++
	case e.Omitted == 0:
		return
	}
	at := e.Time.UTC()
	start := at.Truncate(time.Hour)
	t.counting.Lock()
	defer t.counting.Unlock()
	if t.own[start] == nil {
		t.own[start] = &minutes{}
	}
	t.own[start][at.Minute()].add(add)
}

func (c *Counts) add(more Counts) {
	c.Issued += more.Issued
	c.Refused += more.Refused
}

// Save writes the hours that have changed. What it fails to write, the next call will.
func (t *Tally) Save(ctx context.Context) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	for start, totals := range t.unsaved() {
		err := t.store.Update(ctx, func(tx *store.Tx) error {
			all := hour{}
			if stored, err := hours.Get(tx, key(start)); err == nil {
				maps.Copy(all, *stored)
			} else if !errors.Is(err, store.ErrNotFound) {
				return err
			}
			all[t.process] = totals
			return hours.Put(tx, key(start), &all, start.Add(Retention+time.Hour))
		})
		if err != nil {
			return err
		}
		t.saved[start] = totals
	}
	return nil
}

// unsaved also drops the hours that are saved and long over.
func (t *Tally) unsaved() map[time.Time]minutes {
	t.counting.Lock()
	defer t.counting.Unlock()
	changed := map[time.Time]minutes{}
	for start, totals := range t.own {
		if *totals != t.saved[start] {
			changed[start] = *totals
		} else if time.Since(start) > 2*time.Hour {
			delete(t.own, start)
			delete(t.saved, start)
		}
	}
	return changed
}

// Read returns every process's counts for n periods of whole minutes, starting at from.
func (t *Tally) Read(ctx context.Context, from time.Time, period time.Duration, n int) ([]Counts, error) {
	if err := t.Save(ctx); err != nil {
		return nil, err
	}
	tx, counts, until := t.store.View(ctx), make([]Counts, n), from.Add(period*time.Duration(n))
	for start := from.Truncate(time.Hour); start.Before(until); start = start.Add(time.Hour) {
		stored, err := hours.Get(tx, key(start))
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, totals := range *stored {
			for minute, c := range totals {
				if at := start.Add(time.Duration(minute) * time.Minute); !at.Before(from) && at.Before(until) {
					counts[at.Sub(from)/period].add(c)
				}
			}
		}
	}
	return counts, nil
}
