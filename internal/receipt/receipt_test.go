package receipt_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const resource = "https://mcp.example/tickets"

type book struct {
	receipt.Book
	t testing.TB
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) book {
	driver, err := boltstore.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { _ = driver.Close() })
	db, cfg, logger := &store.Store{Driver: driver}, &configv1.Config{Issuer: "https://auth.example"}, slog.New(slog.DiscardHandler)
	config.SetDefaults(cfg, "")
	master, err := keys.ParseMaster(base64.StdEncoding.EncodeToString(keys.NewSecret()))
	must(t, err)
	log := audit.New(db, time.Hour, io.Discard, logger)
	t.Cleanup(func() { _ = log.Close() })
	reg, err := registry.Open(t.Context(), db, log, master, policy.Deployment{Issuer: cfg.Issuer}, logger)
	must(t, err)
	b := book{receipt.Book{Store: db, Registry: reg, Config: cfg, Memo: &receipt.Memo{}}, t}
	b.setLifetime(time.Hour)
	return b
}

// setLifetime applies a policy with the one server, or with none for a lifetime of zero.
func (b book) setLifetime(d time.Duration) {
	doc := &policyv1.Policy{}
	if d > 0 {
		doc.Servers = []*policyv1.Server{{Name: "tickets", Resource: resource, AccessTokenLifetime: durationpb.New(d), Scopes: []*policyv1.Scope{{Name: "read", Baseline: true}}}}
	}
	b.apply(doc)
}

func (b book) apply(doc *policyv1.Policy) {
	_, err := b.Registry.ApplyPolicy(b.t.Context(), audit.Event{}, policy.Admin{BreakGlass: true}, doc, nil)
	must(b.t, err)
	must(b.t, b.Registry.Journal.CatchUp(b.t.Context()))
	must(b.t, b.NoteLifetimes(b.t.Context()))
}

func (b book) issue() *adminv1.Receipt {
	r := receipt.Cause{Source: "admin", Received: time.Now()}.Draft()
	r.Effects = []*adminv1.Effect{{Action: receipt.Blocked, Subject: "dana"}}
	must(b.t, b.Store.Update(b.t.Context(), func(tx *store.Tx) error { return b.Issue(tx, r, "") }))
	return r
}

func (b book) get(id string) (*adminv1.Receipt, string) {
	r, signed, err := b.Get(b.t.Context(), id)
	must(b.t, err)
	return r, signed
}

func TestLastTokenOutlivesItsPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t)
		left := func(want time.Duration) {
			t.Helper()
			var got time.Duration
			r, _ := b.get(b.issue().Id)
			for _, s := range r.Servers {
				got = time.Until(s.LastTokenExpires.AsTime())
			}
			if got != want {
				t.Errorf("the last token has %v left, want %v", got, want)
			}
		}
		b.setLifetime(10 * time.Minute)
		time.Sleep(20 * time.Minute)
		left(40 * time.Minute)
		time.Sleep(time.Hour)
		left(10 * time.Minute)
		b.setLifetime(0)
		time.Sleep(time.Minute)
		left(9 * time.Minute)
		time.Sleep(time.Hour)
		left(0)
	})
}

func TestReceiptWaitsUntilNothingCanAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t)
		unguarded := b.issue().Id
		time.Sleep(time.Second)
		must(t, b.Attend(t.Context(), receipt.Guard{Resource: resource, ID: "1", Name: "lost"}))
		guarded := b.issue().Id
		if r, _ := b.get(guarded); r.Final {
			t.Errorf("final while a guard may be serving: %v", r)
		}
		time.Sleep(time.Minute)
		if r, _ := b.get(guarded); !r.Final || r.Servers[0].State != receipt.Unconfirmed || r.Servers[0].Guards[0].Stopped == nil {
			t.Errorf("after the guard must have stopped, got %v", r)
		}
		if r, _ := b.get(unguarded); r.Final || r.Servers[0].State != receipt.NoFeed {
			t.Errorf("with no guard and a live token, got %v", r)
		}
		time.Sleep(time.Hour)
		if r, _ := b.get(unguarded); !r.Final {
			t.Errorf("after the last token, got %v", r)
		}
	})
}

func TestSealedReceiptOutlivesItsConfirmations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, prompt := open(t), receipt.Guard{Resource: resource, ID: "1", Name: "prompt"}
		must(t, b.Attend(t.Context(), prompt))
		id := b.issue().Id
		must(t, b.Confirm(t.Context(), prompt, []string{id}))
		time.Sleep(2 * time.Minute)
		must(t, b.Seal(t.Context(), time.Now()))
		time.Sleep(399 * 24 * time.Hour)
		must(t, b.Store.Sweep(t.Context()))

		_, signed := b.get(id)
		jwks, err := b.Keys(t.Context())
		must(t, err)
		r, err := receipt.Verify(signed+"\n", jwks)
		if err != nil || r.Servers[0].State != receipt.Confirmed || r.Servers[0].Guards[0].Name != "prompt" {
			t.Fatalf("got %v, %v", r, err)
		}
		parts := strings.Split(signed, ".")
		parts[1] = base64.RawURLEncoding.EncodeToString([]byte(`{"final":true}`))
		if _, err := receipt.Verify(strings.Join(parts, "."), jwks); err == nil {
			t.Error("an altered receipt passed")
		}
		if _, err := receipt.Verify(signed, `{"keys":[]}`); err == nil {
			t.Error("a receipt passed without its key")
		}
	})
}

func TestListsAreAbridgedAndNothingElseIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, doc := open(t), &policyv1.Policy{}
		for i := range 20 {
			doc.Servers = append(doc.Servers, &policyv1.Server{Name: fmt.Sprint("s", 10+i), Resource: fmt.Sprint(resource, i), Scopes: []*policyv1.Scope{{Name: "read"}}})
		}
		b.apply(doc)
		guards := make([]receipt.Guard, 8)
		for i := range guards {
			guards[i] = receipt.Guard{Resource: doc.Servers[i].Resource, ID: "1"}
			must(t, b.Attend(t.Context(), guards[i]))
		}
		id := b.issue().Id
		for _, g := range guards {
			time.Sleep(time.Millisecond)
			must(t, b.Confirm(t.Context(), g, []string{id}))
		}
		b.setLifetime(time.Minute) // a later policy is not the receipt's
		for _, final := range []bool{false, true} {
			b.Memo = &receipt.Memo{} // as on another replica
			page, _, err := b.List(t.Context(), "", "", 10)
			must(t, err)
			var names []string
			for _, s := range page[0].Servers {
				names = append(names, s.Name)
			}
			if got := fmt.Sprint(names, page[0].ServersByState); got != "[s13 s14 s15 s16 s17 s18 s19 s20 s21 s22] map[confirmed:8 no_feed:13]" || page[0].Final != final {
				t.Errorf("final %t: the list has %s, final %t", final, got, page[0].Final)
			}
			offboardings, err := b.Offboardings(t.Context(), 10)
			must(t, err)
			whole, _ := b.get(id)
			for _, s := range whole.Servers {
				if found := offboardings[s.Resource]; len(found) != 1 || found[0].State != s.State || found[0].Receipt.Id != id {
					t.Errorf("final %t: %v has the offboardings %v", final, s, found)
				}
			}
			if len(whole.Servers) != 21 || whole.ServersByState != nil {
				t.Errorf("final %t: got %v", final, whole)
			}
			time.Sleep(2 * time.Hour)
			must(t, b.Seal(t.Context(), time.Now()))
		}
	})
}
