// Package storetest is the conformance suite that every driver passes.
package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emas/emas/internal/store"
)

type note struct {
	Text  string
	Count int
}

const (
	notes store.Table[note] = "note"
	names store.Index       = "names"
)

var never time.Time

// Run tests the drivers that open returns, each of which must be empty.
func Run(t *testing.T, open func(*testing.T) store.Driver) {
	for name, test := range map[string]func(suite){
		"records": suite.records, "all or nothing": suite.allOrNothing, "one winner": suite.oneWinner,
		"no lost update": suite.noLostUpdate, "expiry": suite.expiry, "index": suite.index,
		"log": suite.log, "newer format": suite.newerFormat, "dump": suite.dump,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, &store.Store{Driver: open(t)}}) })
	}
}

type suite struct {
	*testing.T
	store *store.Store
}

func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) update(change func(tx *store.Tx)) {
	s.Helper()
	s.must(s.store.Update(s.Context(), func(tx *store.Tx) error {
		change(tx)
		return nil
	}))
}

func (s suite) put(id, text string, expires time.Time) {
	s.Helper()
	s.update(func(tx *store.Tx) { s.must(notes.Put(tx, id, &note{Text: text}, expires)) })
}

// wantText checks a note's text, which is empty for one that is absent.
func (s suite) wantText(id, want string) {
	s.Helper()
	got, err := notes.Get(s.store.View(s.Context()), id)
	if errors.Is(err, store.ErrNotFound) {
		got, err = &note{}, nil
	}
	s.must(err)
	if got.Text != want {
		s.Errorf("note %q = %.40q, want %.40q", id, got.Text, want)
	}
}

func (s suite) wantPage(prefix, after string, limit int, want ...string) {
	s.Helper()
	got, err := names.Page(s.store.View(s.Context()), prefix, after, limit)
	s.must(err)
	if !slices.Equal(got, want) {
		s.Errorf("page(%q, %q, %d) = %q, want %q", prefix, after, limit, got, want)
	}
}

func (s suite) records() {
	s.wantText("a", "")
	large := strings.Repeat("é\x00", 1<<19)
	s.put("a", "first", never)
	s.put("{b} ü", large, never)
	s.wantText("a", "first")
	s.wantText("{b} ü", large)
	all, err := notes.GetAll(s.store.View(s.Context()), []string{"missing", "a"})
	if err != nil || len(all) != 1 || all[0].Text != "first" {
		s.Errorf("GetAll = %v, %v", all, err)
	}
	s.update(func(tx *store.Tx) {
		notes.Delete(tx, "a")
		if _, err := notes.Get(tx, "a"); !errors.Is(err, store.ErrNotFound) {
			s.Errorf("a transaction does not see its own delete: %v", err)
		}
	})
	s.wantText("a", "")
}

func (s suite) allOrNothing() {
	s.put("kept", "old", never)
	for name, check := range map[string]store.Check{
		"wrong version":  {Key: notes.Key("kept"), Version: []byte("123456789")},
		"must be absent": {Key: notes.Key("kept")},
		"must exist":     {Key: notes.Key("missing"), Version: []byte("123456789")},
	} {
		err := s.store.Commit(s.Context(), &store.Batch{
			Checks:  []store.Check{check},
			Writes:  []store.Write{{Key: notes.Key("kept")}},
			Members: []store.Member{{Index: string(names), Name: "a"}},
			Log:     [][]byte{[]byte("entry")},
		})
		if !errors.Is(err, store.ErrConflict) {
			s.Errorf("%s: got %v, want a conflict", name, err)
		}
	}
	s.wantText("kept", "old")
	s.wantPage("", "", 10)
	if head, err := s.store.Head(s.Context()); head != 0 || err != nil {
		s.Errorf("head = %d, %v", head, err)
	}
}

func (s suite) race(change func(*store.Tx) error) {
	var racers sync.WaitGroup
	for range 32 {
		racers.Go(func() {
			if err := s.store.Update(s.Context(), change); err != nil {
				s.Error(err)
			}
		})
	}
	racers.Wait()
}

func (s suite) oneWinner() {
	var winners atomic.Int32
	s.race(func(tx *store.Tx) error {
		if _, err := notes.Get(tx, "prize"); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		tx.OnCommit(func() { winners.Add(1) })
		return notes.Put(tx, "prize", &note{}, never)
	})
	if n := winners.Load(); n != 1 {
		s.Errorf("%d winners", n)
	}
}

func (s suite) noLostUpdate() {
	s.put("counter", "", never)
	s.race(func(tx *store.Tx) error {
		n, err := notes.Get(tx, "counter")
		if err != nil {
			return err
		}
		n.Count++
		tx.Append(fmt.Append(nil, n.Count))
		return notes.Put(tx, "counter", n, never)
	})
	entries, err := s.store.Read(s.Context(), 0, 100, 0)
	s.must(err)
	if len(entries) != 32 {
		s.Fatalf("%d log entries, want 32", len(entries))
	}
	for _, e := range entries {
		if string(e.Value) != fmt.Sprint(e.Number) {
			s.Errorf("entry %d holds count %s: the log is not in commit order", e.Number, e.Value)
		}
	}
}

func (s suite) expiry() {
	past, soon, later := time.Now().Add(-time.Second), time.Now().Add(50*time.Millisecond), time.Now().Add(time.Hour)
	s.put("gone", "x", soon)
	s.put("extended", "x", soon)
	s.put("extended", "y", later)
	s.put("for good", "x", soon)
	s.put("for good", "y", never)
	s.update(func(tx *store.Tx) {
		for i := range 1200 {
			names.Add(tx, fmt.Sprint("gone", i), past)
		}
		names.Add(tx, "extended", past)
		names.Add(tx, "extended", later)
		names.Add(tx, "for good", past)
		names.Add(tx, "for good", never)
	})
	time.Sleep(time.Until(soon) + 2*time.Millisecond)
	s.wantText("gone", "")
	s.must(s.store.Sweep(s.Context()))
	if values, err := s.store.Get(s.Context(), []string{notes.Key("gone")}); err != nil || values[0] != nil {
		s.Errorf("the sweep left %q, %v", values, err)
	}
	s.wantText("extended", "y")
	s.wantText("for good", "y")
	s.wantPage("", "", 10, "extended", "for good")
}

func (s suite) index() {
	s.update(func(tx *store.Tx) {
		for _, name := range []string{"b/2", "a/1", "b/é", "b/1", "c/1", "b/10", "b/1"} {
			names.Add(tx, name, never)
		}
		store.Index("names2").Add(tx, "other", never)
	})
	s.wantPage("", "", 10, "a/1", "b/1", "b/10", "b/2", "b/é", "c/1")
	s.wantPage("b/", "", 2, "b/1", "b/10")
	s.wantPage("b/", "b/1", 10, "b/10", "b/2", "b/é")
	s.wantPage("b/1", "a", 10, "b/1", "b/10")
	s.wantPage("b/", "c", 10)
	s.update(func(tx *store.Tx) { names.Remove(tx, "b/10") })
	s.wantPage("b/1", "", 10, "b/1")
}

func (s suite) log() {
	want := func(after uint64, limit int, wait time.Duration, want string) {
		s.Helper()
		entries, err := s.store.Read(s.Context(), after, limit, wait)
		var got strings.Builder
		for _, e := range entries {
			fmt.Fprintf(&got, "%d%s ", e.Number, e.Value)
		}
		if err != nil || got.String() != want {
			s.Errorf("read after %d = %q, %v; want %q", after, got.String(), err, want)
		}
	}
	want(0, 10, 0, "")
	want(0, 10, 10*time.Millisecond, "")
	var reader sync.WaitGroup
	reader.Go(func() { want(0, 1, time.Minute, "1a ") })
	s.update(func(tx *store.Tx) {
		for _, entry := range []string{"a", "b", "c"} {
			tx.Append([]byte(entry))
		}
	})
	reader.Wait()
	want(1, 10, time.Minute, "2b 3c ")
	s.must(s.store.Trim(s.Context(), 2))
	want(0, 10, 0, "3c ")
	s.must(s.store.Trim(s.Context(), 3))
	s.update(func(tx *store.Tx) { tx.Append([]byte("d")) })
	want(0, 10, 0, "4d ")
	if head, err := s.store.Head(s.Context()); head != 4 || err != nil {
		s.Errorf("head = %d, %v", head, err)
	}
}

func (s suite) newerFormat() {
	value := append([]byte{2}, make([]byte, 16)...)
	s.must(s.store.Commit(s.Context(), &store.Batch{Writes: []store.Write{{Key: notes.Key("new"), Value: append(value, "{}"...)}}}))
	if _, err := notes.Get(s.store.View(s.Context()), "new"); err == nil || !strings.Contains(err.Error(), "upgrade") {
		s.Errorf("got %v, want advice to upgrade", err)
	}
}
