package boltstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/storetest"
)

func open(t *testing.T, dir string) *Driver {
	t.Helper()
	d, err := Open(filepath.Join(dir, "emas.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Driver { return open(t, t.TempDir()) })
}

func TestSecondOpenIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(filepath.Join(dir, "emas.db")); err == nil || !strings.Contains(err.Error(), "in use by another emas") {
		t.Errorf("got %v", err)
	}
}

func TestBadBatchSparesItsGroup(t *testing.T) {
	d := open(t, t.TempDir())
	write := func(key string) *commit {
		return &commit{batch: &store.Batch{Writes: []store.Write{{Key: key, Value: []byte("v")}}}}
	}
	good, bad := write("good"), write(strings.Repeat("k", 1<<16))
	d.commitGroup([]*commit{good, bad})
	values, err := d.Get(t.Context(), []string{"good"})
	if good.err != nil || bad.err == nil || err != nil || string(values[0]) != "v" {
		t.Errorf("good: %v, bad: %v, read back: %q, %v", good.err, bad.err, values, err)
	}
}
