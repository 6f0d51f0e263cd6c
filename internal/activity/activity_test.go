package activity_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/emas/emas/internal/activity"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
)

func TestReplicasAddUpAcrossAnHoursEnd(t *testing.T) {
	t.Parallel()
	driver, err := boltstore.Open(filepath.Join(t.TempDir(), "emas.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	db, hour := &store.Store{Driver: driver}, time.Now().Truncate(time.Hour)
	one, two := activity.New(db), activity.New(db)
	for _, e := range []audit.Event{
		{Time: hour.Add(-6 * time.Minute), Type: "token.issued"}, // too early
		{Time: hour.Add(-time.Second), Type: "token.issued"},
		{Time: hour, Type: "id_jag.issued"},
		{Time: hour, Type: audit.SignedIn},
		{Time: hour.Add(4 * time.Minute), Type: audit.Refused, Omitted: 9},
	} {
		one.Count(&e)
		two.Count(&e)
		if err := two.Save(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	got, err := one.Read(t.Context(), hour.Add(-5*time.Minute), 5*time.Minute, 2)
	if want := []activity.Counts{{Issued: 2}, {Issued: 2, Refused: 20}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
