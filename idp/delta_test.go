package idp_test

import (
	"maps"
	"testing"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
)

func TestAccountChanges(t *testing.T) {
	f := start(t, idptest.Options{Flavor: idptest.Entra})
	read := func(cursor string) *idp.AccountChanges {
		t.Helper()
		changes, err := f.AccountChanges(t.Context(), cursor)
		if err != nil {
			t.Fatal(err)
		}
		return changes
	}
	all := read("")
	if !all.Enabled[dana.Subject] || len(read(all.Cursor).Enabled) > 0 {
		t.Fatalf("got %v and then %v, want everyone and then nobody", all, read(all.Cursor))
	}
	if lapsed := read(all.Cursor + "aaaa"); !maps.Equal(lapsed.Enabled, all.Enabled) {
		t.Errorf("a lapsed cursor gave %v, want everyone", lapsed)
	}
	f.sample.DeleteUser(dana.Subject)
	if got := read(all.Cursor).Enabled; !maps.Equal(got, map[string]bool{dana.Subject: false}) {
		t.Errorf("after a deletion, got %v", got)
	}

	f.tamper("/delta", func(a *answer) { a.body["value"] = []byte(`[{"id":"renamed","displayName":"New"}]`) })
	if got := read(all.Cursor).Enabled; len(got) > 0 {
		t.Errorf("a change that gives no state was taken for %v", got)
	}
	f.tamper("/delta", func(a *answer) { a.set("@odata.deltaLink", "https://other.example/v1.0/users/delta") })
	_, err := f.AccountChanges(t.Context(), all.Cursor)
	wantError(t, err, idp.ErrUnavailable, "check graph_url")
}
