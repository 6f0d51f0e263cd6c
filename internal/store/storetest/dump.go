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
	for n := range 1200 { // more than a page
		name, expires := fmt.Sprint("a/\xfe*", n), int64(n%2)*later
		for _, item := range []store.Item{{Name: name, Value: []byte{0, byte(n)}, Expires: expires}, {Index: "names", Name: name, Expires: expires}} {
			batch.Add(item)
			want[describe(item)] = true
		}
	}
	s.must(s.store.Commit(s.Context(), batch))

	got := map[string]bool{}
	s.must(s.store.Dump(s.Context(), func(i store.Item) error {
		if len(got) == 0 { // a commit that makes the store grow does not wait for the reader
			s.must(s.store.Commit(s.Context(), &store.Batch{Log: [][]byte{make([]byte, 4<<20)}}))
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
