package storetest

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/emas/emas/internal/store"
)

func (s suite) dump() {
	describe := func(i store.Item) string { return fmt.Sprintf("%q %q %q %d", i.Index, i.Name, i.Value, i.Expires) }
	later, batch, want := time.Now().Add(time.Hour).UnixMilli(), &store.Batch{Log: [][]byte{[]byte("left out")}}, map[string]bool{}
	// The upheaval changes or removes two in three of everything, adds more, and makes the store grow.
	upheaval := &store.Batch{Checks: []store.Check{{Key: "absent"}}, Log: [][]byte{make([]byte, 4<<20)}}
	for n := range 1200 { // more than a page
		name, expires := fmt.Sprint("a/\xfe*", n), int64(n%2)*later
		for _, item := range []store.Item{{Name: name, Value: []byte{0, byte(n)}, Expires: expires}, {Index: "names", Name: name, Expires: expires}} {
			batch.Add(item)
			want[describe(item)] = true
		}
		if n%3 == 2 {
			name += "new"
		}
		upheaval.Writes = append(upheaval.Writes, store.Write{Key: name, Value: [][]byte{nil, {1}, {2}}[n%3]})
		upheaval.Members = append(upheaval.Members, store.Member{Index: "names", Name: name, Remove: n%3 == 0})
	}
	s.must(s.store.Commit(s.Context(), batch))

	got := map[string]bool{}
	s.must(s.store.Dump(s.Context(), func(i store.Item) error {
		if len(got) == 0 { // commits neither wait for the reader nor show in what it reads
			s.must(s.store.Commit(s.Context(), upheaval))
			s.must(s.store.Commit(s.Context(), upheaval))
		}
		got[describe(i)] = true
		return nil
	}))
	if !maps.Equal(got, want) {
		s.Errorf("the %d items dumped are not the %d written", len(got), len(want))
	}
	enough := errors.New("enough")
	if err := s.store.Dump(s.Context(), func(store.Item) error { return enough }); !errors.Is(err, enough) {
		s.Errorf("a dump that was stopped returned %v", err)
	}
}
