package redisstore

import (
	"strings"
	"testing"

	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/store"
)

func TestADumpOfAFullRedisLeavesNoNotes(t *testing.T) {
	t.Parallel()
	addr := need.Redis(t, "--maxmemory", "1").Addr
	d := open(t, Options{Addrs: []string{addr}})
	if err := d.Commit(t.Context(), create("before", true)); err != nil {
		t.Fatal(err)
	}
	var got []string
	err := d.Dump(t.Context(), func(i store.Item) error {
		got = append(got, i.Name)
		return d.Commit(t.Context(), create("during", true))
	})
	if err != nil || len(got) != 1 || got[0] != "before" {
		t.Errorf("got %q, %v", got, err)
	}
	if n, err := direct(t, addr).Exists(t.Context(), d.notesKey()).Result(); n != 0 || err != nil {
		t.Errorf("the notes are left behind: %v", err)
	}
}

func TestADumpThatLosesItsMomentFails(t *testing.T) {
	t.Parallel()
	server := need.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	d := open(t, Options{Addrs: []string{server.Addr}})
	if err := d.Commit(t.Context(), create("record", false)); err != nil {
		t.Fatal(err)
	}
	for want, upset := range map[string]func(store.Item) error{
		"another backup": func(store.Item) error { return d.Dump(t.Context(), func(store.Item) error { return nil }) },
		"restarted": func(store.Item) error {
			server.Kill()
			server.Start()
			need.Eventually(t, "Redis is back", func() bool { return d.Sweep(t.Context()) == nil })
			return d.Commit(t.Context(), create("after", false))
		},
	} {
		if err := d.Dump(t.Context(), upset); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
