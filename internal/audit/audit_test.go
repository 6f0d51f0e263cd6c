package audit_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
)

func open(t testing.TB) (*audit.Log, *store.Store, *bytes.Buffer) {
	driver, err := boltstore.Open(filepath.Join(t.TempDir(), "emas.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { driver.Close() })
	db, file := &store.Store{Driver: driver}, &bytes.Buffer{}
	return audit.New(db, time.Hour, file, slog.New(slog.DiscardHandler)), db, file
}

func TestOnlyCommittedEventsAreWritten(t *testing.T) {
	log, db, file := open(t)
	for ref, failure := range map[string]error{"KEPT": nil, "LOST": errors.New("changed my mind")} {
		err := db.Update(t.Context(), func(tx *store.Tx) error { return errors.Join(log.Record(tx, audit.Event{Ref: ref}), failure) })
		if _, absent := log.Get(t.Context(), ref); (err == nil) != (failure == nil) || (absent == nil) != (failure == nil) {
			t.Errorf("%s: update %v, get %v", ref, err, absent)
		}
	}
	log.Close()
	if !strings.Contains(file.String(), "KEPT") || strings.Contains(file.String(), "LOST") {
		t.Errorf("the file has %s", file)
	}
}

type unconfirming struct{ store.Driver }

func (d unconfirming) Commit(ctx context.Context, b *store.Batch) error {
	return errors.Join(d.Driver.Commit(ctx, b), errors.New("no replica has it"))
}

func TestAFailedCommitIsWrittenAsUnconfirmed(t *testing.T) {
	log, db, file := open(t)
	db.Driver = unconfirming{db.Driver}
	err := db.Update(t.Context(), func(tx *store.Tx) error { return log.Record(tx, audit.Event{Ref: "UNSURE"}) })
	log.Close()
	if err == nil || !strings.Contains(file.String(), "UNSURE") || !strings.Contains(file.String(), `"error":"unconfirmed"`) {
		t.Errorf("the update got %v, and the file has %s", err, file)
	}
}

func TestAFloodOfRefusalsIsCountedAndNotKept(t *testing.T) {
	log, _, file := open(t)
	no := refusal.InvalidRequest.Say("No.").Because(strings.Repeat("x", 5000))
	for range 5000 {
		log.Refuse(t.Context(), audit.Event{Address: "192.0.2.1"}, no)
	}
	ref := log.Refuse(t.Context(), audit.Event{Address: "192.0.2.2"}, no)
	log.Close()
	if _, err := log.Get(t.Context(), ref); err != nil {
		t.Errorf("another stranger's refusal: %v", err)
	}
	if file.Len() > 1<<20 || !strings.Contains(file.String(), `"refusals_omitted":4`) {
		t.Errorf("the file has %d bytes, and ends %s", file.Len(), file.Bytes()[file.Len()-100:])
	}
}

func TestFiltersCombine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, db, _ := open(t)
		minute := func(n time.Duration, from time.Time) time.Time { return from.Add(n * time.Minute) }
		start := time.Now()
		for _, e := range []audit.Event{
			{Ref: "A", Person: "dana", Server: "wiki"}, {Ref: "B", Person: "dana"}, {Ref: "C", Server: "wiki"},
			{Ref: "D", Person: "dana", Server: "wiki"}, {Ref: "E", Person: "sam", Server: "wiki"}, {Ref: "F"},
		} {
			if err := db.Update(t.Context(), func(tx *store.Tx) error { return log.Record(tx, e) }); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		for want, filter := range map[string]audit.Filter{
			"FEDCBA": {}, "DBA": {Person: "dana"}, "EDCA": {Server: "wiki"}, "DA": {Person: "dana", Server: "wiki"},
			"DCB": {Since: minute(1, start), Until: minute(4, start)},
			"D":   {Person: "dana", Server: "wiki", Since: minute(1, start)},
			"":    {Until: start},
		} {
			var refs strings.Builder
			for cursor, more := "", true; more; more = cursor != "" {
				page, next, err := log.List(t.Context(), filter, cursor, 2)
				if cursor = next; err != nil {
					t.Fatal(err)
				}
				for _, e := range page {
					refs.WriteString(e.Ref)
				}
			}
			if got := refs.String(); got != want {
				t.Errorf("%+v: got %q, want %q", filter, got, want)
			}
		}
	})
}

// Whatever a cursor is, paging from it gives the end of the filter's own list, and no other's events.
func FuzzListFromAnyCursor(f *testing.F) {
	log, db, _ := open(f)
	for i := range 12 {
		e := audit.Event{Person: []string{"dana", "sam"}[i%2], Server: []string{"tickets", "wiki", "mail"}[i%3]}
		if err := db.Update(f.Context(), func(tx *store.Tx) error { return log.Record(tx, e) }); err != nil {
			f.Fatal(err)
		}
	}
	all, _, err := log.List(f.Context(), audit.Filter{}, "", 100)
	_, middle, middleErr := log.List(f.Context(), audit.Filter{}, "", 5)
	if err != nil || middleErr != nil || len(all) != 12 {
		f.Fatal(len(all), err, middleErr)
	}
	for i, cursor := range []string{"", "", middle, middle[:9], "../sam/", "\x00", "\xff"} {
		f.Add(cursor, uint8(i), i%2 == 0, i%3 == 0)
	}
	f.Fuzz(func(t *testing.T, from string, size uint8, byPerson, byServer bool) {
		filter := audit.Filter{Person: map[bool]string{true: "dana"}[byPerson], Server: map[bool]string{true: "wiki"}[byServer]}
		want := refsOf(slices.DeleteFunc(slices.Clone(all), func(e *audit.Event) bool {
			return byPerson && e.Person != "dana" || byServer && e.Server != "wiki"
		}))
		var got []string
		for cursor, pages := from, 0; pages == 0 || cursor != ""; pages++ {
			page, next, err := log.List(t.Context(), filter, cursor, int(size)+1)
			if err != nil || len(page) > int(size)+1 || pages > len(all) {
				t.Fatalf("page %d has %d events, %v", pages, len(page), err)
			}
			got, cursor = append(got, refsOf(page)...), next
		}
		if from != "" {
			want = want[max(len(want)-len(got), 0):]
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
