package directory_test

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A watched store counts what it is asked, and can let something in before a commit.
type watched struct {
	store.Driver
	reads, critical int
	beforeCommit    func()
}

func (w *watched) Get(ctx context.Context, keys []string) ([][]byte, error) {
	w.reads++
	return w.Driver.Get(ctx, keys)
}

func (w *watched) Commit(ctx context.Context, b *store.Batch) error {
	if interloper := w.beforeCommit; interloper != nil {
		w.beforeCommit = nil
		interloper()
	}
	if b.Critical {
		w.critical++
	}
	return w.Driver.Commit(ctx, b)
}

type fixture struct {
	*directory.Directory
	*watched
	t *testing.T
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func open(t *testing.T, groupsSource string) fixture {
	t.Parallel()
	f := fixture{t: t}
	driver, err := boltstore.Open(filepath.Join(t.TempDir(), "db"))
	f.must(err)
	t.Cleanup(func() { _ = driver.Close() })
	f.watched = &watched{Driver: driver}
	db, logger := &store.Store{Driver: f.watched}, slog.New(slog.DiscardHandler)
	cfg := &configv1.Config{IdentityProviders: []*configv1.IdentityProvider{{Name: "corp", GroupsSource: groupsSource}}}
	config.SetDefaults(cfg, "")
	master, err := keys.ParseMaster(base64.StdEncoding.EncodeToString(keys.NewSecret()))
	f.must(err)
	log := audit.New(db, time.Hour, io.Discard, logger)
	reg, err := registry.Open(t.Context(), db, log, master, policy.Deployment{}, logger)
	f.must(err)
	f.Directory = &directory.Directory{Store: db, Registry: reg, Audit: log, Config: cfg, Logger: logger}
	return f
}

func (f fixture) admit(provider, name string, at time.Time, groups ...string) (p *directory.Person) {
	f.must(f.Store.Update(f.t.Context(), func(tx *store.Tx) (err error) {
		p, err = f.Admit(tx, provider, &idp.Identity{Subject: name, Email: name + "@x", Groups: groups, GroupsKnown: true}, at)
		return err
	}))
	return p
}

func (f fixture) report(signals ...directory.Signal) directory.Outcome {
	out, err := f.Report(f.t.Context(), receipt.Cause{Source: "test", Received: time.Now()}, signals...)
	f.must(err)
	return out
}

func (f fixture) blocked(p *directory.Person) bool {
	tx := f.Store.View(f.t.Context())
	p, err := f.Person(tx, p.ID)
	f.must(err)
	_, err = f.Standing(p)
	return err != nil
}

func TestSignalAndFirstSignInSeeEachOther(t *testing.T) {
	f := open(t, "")
	var p *directory.Person
	f.beforeCommit = func() { p = f.admit("corp", "dana", time.Now()) }
	if f.report(directory.Signal{Who: directory.Named("dana@x")}); !f.blocked(p) {
		t.Error("a signal missed a sign-in that committed just before it")
	}
	f.beforeCommit = func() { f.report(directory.Signal{Who: directory.Named("sam@x")}) }
	if !f.blocked(f.admit("corp", "sam", time.Now())) {
		t.Error("a sign-in missed a signal that committed just before it")
	}
}

func TestLeaverIsRememberedAtOtherProviders(t *testing.T) {
	f := open(t, "")
	f.admit("corp", "dana", time.Now())
	f.report(directory.Signal{Who: directory.Named("dana@x")}, directory.Signal{Who: directory.Who{Provider: "corp", Emails: []string{"sam@x"}}})
	if !f.blocked(f.admit("partner", "dana", time.Now())) {
		t.Error("a leaver got in through another provider")
	}
	if f.blocked(f.admit("partner", "sam", time.Now())) {
		t.Error("one provider blocked another's person")
	}
}

func TestRetryWritesAgain(t *testing.T) {
	f := open(t, "")
	f.admit("corp", "dana", time.Now())
	for _, s := range []directory.Signal{{Who: directory.Named("dana@x"), Key: "1"}, {Who: directory.Named("sam@x"), Restated: true}} {
		f.critical = 0
		first, retry := f.report(s), f.report(s)
		if first.Receipt == nil || retry.Receipt != nil || f.critical != 2 {
			t.Errorf("%+v: got %v, then %v, in %d critical commits, want one receipt and two", s, first, retry, f.critical)
		}
	}
}

func TestSlowClaimsDoNotRestoreALostGroup(t *testing.T) {
	f := open(t, "")
	p, asked := f.admit("corp", "dana", time.Now(), "eng"), time.Now()
	f.report(directory.Signal{Action: directory.Regroup, Who: directory.Who{Person: p.ID}, Groups: []string{"eng"}})
	if p = f.admit("corp", "dana", asked, "eng"); len(p.Groups) > 0 {
		t.Errorf("she is in %v again", p.Groups)
	}
}

func TestStandingNeedsNoRead(t *testing.T) {
	f := open(t, directory.FromSCIM)
	f.must(f.Store.Update(t.Context(), func(tx *store.Tx) error {
		_, err := f.Provision(tx, "corp", "dana", &directory.Account{Groups: []string{"1", "deleted"}})
		return errors.Join(err, f.NameGroup(tx, receipt.Cause{}, "corp", "1", []string{"eng"}))
	}))
	p := f.admit("corp", "dana", time.Now(), "claimed")
	for _, want := range []int{1, 0} {
		f.reads = 0
		s, err := f.Standing(p)
		if err != nil || !slices.Equal(s.Groups, []string{"eng"}) || f.reads != want {
			t.Errorf("got %v, %v in %d reads, want eng in %d", s.Groups, err, f.reads, want)
		}
	}
}

func TestATrialEndsOnce(t *testing.T) {
	f := open(t, "")
	id, err := f.StartTrial(t.Context(), audit.Event{Actor: "break-glass"}, "corp")
	f.must(err)
	f.must(f.EndTrial(t.Context(), audit.Event{}, id, nil, errors.New("no")))
	if err := f.EndTrial(t.Context(), audit.Event{}, id, &idp.Identity{Subject: "dana"}, nil); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("a second sign-in: %v", err)
	}
	events, _, err := f.Audit.List(t.Context(), audit.Filter{}, "", 10)
	events = slices.DeleteFunc(events, func(e *audit.Event) bool { return e.Type != "sign_in_test.ended" })
	if err != nil || len(events) != 1 || events[0].Reason != "failed at corp, started by break-glass" {
		t.Errorf("got %+v, %v", events, err)
	}
}
