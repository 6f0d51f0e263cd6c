package authz_test

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"net/url"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
)

// A ticket brings its request back whole, but not once it is changed, nor in another person's browser.
func FuzzConsentTicket(f *testing.F) {
	e := emastest.Start(f, emastest.Options{})
	own, other := e.Flow(emastest.Dana), e.Flow(emastest.Sam)
	own.Open()
	other.Open()
	f.Add("some state", uint16(0), uint16(0), "")
	f.Add(`"&scope=x\`+"\xff", uint16(40), uint16(1), "-")
	f.Add("a", uint16(0), uint16(65535), "e30")
	f.Add("a", uint16(20), uint16(65535), "")
	f.Add("a", uint16(65535), uint16(0), "AAAA")
	f.Fuzz(func(t *testing.T, state string, at, cut uint16, insert string) {
		if state == "" || len(state)+len(insert) > 1<<10 {
			t.Skip()
		}
		e := e.With(t)
		ticket := e.Flow(emastest.Dana, "state", state).In(own.Browser).Open().Fields("allow").Get("ticket")
		// Declining stores nothing, and so the page is shown every time.
		works := func(b *sandbox.Browser, ticket string) bool {
			page, err := b.Send(t.Context(), http.MethodPost, e.Issuer+"/consent", url.Values{"ticket": {ticket}, "decision": {"deny"}})
			e.Must(err)
			if page.Status == 0 {
				want(t, "the state", page.URL.Query().Get("state"), state)
			} else {
				wantIn(t, page.Text("message"), "This page has expired")
			}
			return page.Status == 0
		}
		want(t, "whether the ticket works", works(own.Browser, ticket), true)
		want(t, "whether it works for someone else", works(other.Browser, ticket), false)

		from := min(int(at), len(ticket))
		changed := ticket[:from] + insert + ticket[min(from+int(cut), len(ticket)):]
		sealed, _ := base64.RawURLEncoding.DecodeString(ticket)
		if decoded, _ := base64.RawURLEncoding.DecodeString(changed); !bytes.Equal(decoded, sealed) { // base64 has several spellings
			want(t, "whether it works once changed", works(own.Browser, changed), false)
		}
	})
}
