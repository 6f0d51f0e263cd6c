package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"flag"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var keepStore = flag.String("keep-store", "", "add a store written by this version to testdata/stores, under this `name`")

const keptStores = "testdata/stores"

// storeFacts is what was known outside a kept store. Its secrets were made for it alone.
type storeFacts struct {
	Written      time.Time `json:"written"`
	Issuer       string    `json:"issuer"`
	MasterKey    string    `json:"master_key"`
	ClientSecret string    `json:"client_secret"`
	Access       string    `json:"access_token"`
	Refresh      string    `json:"refresh_token"`
	Revoked      string    `json:"revoked_access_token"`
	Receipts     []string  `json:"receipts"` // one sealed, and one open
	Events       []string  `json:"events"`   // their types, newest first
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeStore leaves Dana with a grant, and Sam offboarded.
func writeStore(t *testing.T, dir string) {
	facts := storeFacts{MasterKey: base64.StdEncoding.EncodeToString(keys.NewSecret())}
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) { cfg.MasterKey = facts.MasterKey }})
	dana := e.Flow(emastest.Dana).Tokens()
	facts.Issuer, facts.ClientSecret, facts.Access, facts.Refresh = e.Issuer, e.ClientSecret("nightly"), dana.AccessToken, dana.RefreshToken
	facts.Revoked = e.Flow(emastest.Sam).Tokens().AccessToken
	revoked, err := e.Admin.RevokePerson(t.Context(), &adminv1.RevokePersonRequest{User: emastest.Sam.Email})
	e.Must(err)
	company{e, t}.receipt(revoked.Receipt.Id, (*adminv1.Receipt).GetFinal)
	offboarded, err := e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Sam.Email})
	e.Must(err)
	events, err := e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{})
	e.Must(err)
	for _, event := range events.Events {
		facts.Events = append(facts.Events, event.Type)
	}
	e.Must(e.Stop())
	facts.Written, facts.Receipts = time.Now().UTC(), []string{revoked.Receipt.Id, offboarded.Receipt.Id}

	db, err := os.ReadFile(filepath.Join(e.Config.DataDir, "emas.db"))
	e.Must(err)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err = w.Write(db)
	e.Must(err)
	e.Must(w.Close())
	text, err := json.Marshal(facts, jsontext.WithIndent("  "))
	e.Must(err)
	e.Must(os.Mkdir(dir, 0o755)) // a kept store is never replaced
	e.Must(os.WriteFile(filepath.Join(dir, "emas.db.gz"), zipped.Bytes(), 0o644))
	e.Must(os.WriteFile(filepath.Join(dir, "facts.json"), append(text, '\n'), 0o644))
}

// TestKeptStoresOpenWhole fails if a change would strand the data of an earlier
// version. It sets the clock to when each was written, so that nothing in them expires.
func TestKeptStoresOpenWhole(t *testing.T) {
	t.Parallel()
	if *keepStore != "" {
		writeStore(t, filepath.Join(keptStores, *keepStore))
	}
	kept, err := os.ReadDir(keptStores)
	if err != nil || len(kept) == 0 {
		t.Fatalf("there are no kept stores: %v", err)
	}
	for _, entry := range kept {
		t.Run(entry.Name(), func(t *testing.T) {
			facts, file := unpackStore(t, filepath.Join(keptStores, entry.Name()))
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(facts.Written))
				checkStore(t, facts, openKeptStore(t, facts, file))
			})
		})
	}
}

func unpackStore(t *testing.T, dir string) (facts storeFacts, file string) {
	text, err := os.ReadFile(filepath.Join(dir, "facts.json"))
	succeed(t, err)
	succeed(t, json.Unmarshal(text, &facts))
	zipped, err := os.ReadFile(filepath.Join(dir, "emas.db.gz"))
	succeed(t, err)
	r, err := gzip.NewReader(bytes.NewReader(zipped))
	succeed(t, err)
	db, err := io.ReadAll(r)
	succeed(t, err)
	file = filepath.Join(t.TempDir(), "emas.db")
	succeed(t, os.WriteFile(file, db, 0o600))
	return facts, file
}

func openKeptStore(t *testing.T, facts storeFacts, file string) *directory.Directory {
	driver, err := boltstore.Open(file)
	succeed(t, err)
	t.Cleanup(func() { driver.Close() })
	corp := &configv1.IdentityProvider{Name: "corp", Type: "oidc", Issuer: "http://127.0.0.1", ClientId: "emas", ClientSecret: "unused"}
	cfg := &configv1.Config{Issuer: facts.Issuer, IdentityProviders: []*configv1.IdentityProvider{corp}}
	config.SetDefaults(cfg, t.TempDir())
	provider, err := idp.New(corp, facts.Issuer, &http.Client{})
	succeed(t, err)
	master, err := keys.ParseMaster(facts.MasterKey)
	succeed(t, err)
	db, logger := &store.Store{Driver: driver}, slog.New(slog.DiscardHandler)
	log := audit.New(db, time.Hour, io.Discard, logger)
	reg, err := registry.Open(t.Context(), db, log, master, policy.Deployment{Issuer: facts.Issuer}, logger)
	succeed(t, err)
	return &directory.Directory{Store: db, Registry: reg, Audit: log, Providers: []*idp.Provider{provider}, Config: cfg, Logger: logger}
}

func checkStore(t *testing.T, facts storeFacts, d *directory.Directory) {
	ctx, state := t.Context(), d.Registry.Cached()
	if state.Policy.Server("tickets") == nil || !state.SecretMatches(registry.ClientOwner(state.Policy.Client("nightly")), facts.ClientSecret) {
		t.Error("the policy or a client's secret is lost")
	}
	for raw, revoked := range map[string]bool{facts.Access: false, facts.Revoked: true} {
		claims, err := token.NewVerifier(facts.Issuer).Verify(raw, state.Keys.Public, time.Now())
		if succeed(t, err); d.Registry.Journal.Revoked.Revoked(claims) != revoked {
			t.Errorf("the token of %s: revoked should be %v", claims.Email, revoked)
		}
	}

	people, _, err := d.List(ctx, "", "", 10)
	if succeed(t, err); len(people) != 2 || !slices.Equal(people[0].Groups, emastest.Dana.Groups) || len(people[0].Blocks) != 0 || len(people[1].Blocks) != 1 {
		t.Fatalf("want Dana with her groups and Sam blocked, got %+v", people)
	}
	grants := &grant.Service{Issuer: facts.Issuer, Store: d.Store, Directory: d, Audit: d.Audit, Lifetimes: d.Config.Lifetimes}
	presented, err := grants.Present(d.Store.View(ctx), state, facts.Refresh)
	succeed(t, err)
	live, err := grants.Live(ctx, state, people[0].ID)
	if succeed(t, err); len(live) != 1 || live[0].ID != presented.Grant.ID || grants.Spent(presented) || len(live[0].Scopes) == 0 {
		t.Fatalf("Dana's live grants are %+v", live)
	}

	found, _, err := grants.List(ctx, state, grant.Filter{Resource: live[0].Resource}, "", 10)
	if succeed(t, err); len(found) != 1 {
		t.Errorf("the server's grants are %+v", found)
	}

	jwks, err := d.Receipts().Keys(ctx)
	succeed(t, err)
	for _, id := range facts.Receipts {
		_, signed, err := d.Receipts().Get(ctx, id)
		succeed(t, err)
		r, err := receipt.Verify(signed, jwks)
		if succeed(t, err); len(r.Effects) != 1 || r.Effects[0].Person != people[1].ID || len(r.Servers) != 2 {
			t.Errorf("the receipt is %v", r)
		}
	}

	events, _, err := d.Audit.List(ctx, audit.Filter{}, "", 100)
	if succeed(t, err); !slices.EqualFunc(events, facts.Events, func(e *audit.Event, kind string) bool { return e.Type == kind }) {
		t.Errorf("the %d events are not %v", len(events), facts.Events)
	}
}
