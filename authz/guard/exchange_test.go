package guard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestExchangeWorksOnlyWhileTheRequestIsOpen(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[1].Calls = []*policyv1.Call{{Server: "tickets", Scopes: []string{"tickets:write"}}}
	})
	g, err := guard.New(guard.Config{Issuer: e.Issuer, ClientID: e.Wiki.Credential.ClientId, ClientSecret: e.Wiki.Credential.ClientSecret})
	e.Must(err)
	defer g.Close()
	e.Must(g.Ready(t.Context()))
	var header http.Header
	var exchanged string
	var refused error
	wiki := httptest.NewServer(g.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		header = r.Header
		exchanged, refused = g.Exchange(r.Context(), r.Header, e.Tickets.URL, "tickets:write")
	})))

	_, err = sandbox.CallWith(t.Context(), wiki.URL, "search_wiki", e.Flow(emastest.Noor, "resource", e.Wiki.URL).Tokens().AccessToken)
	if e.Must(err); refused == nil || !strings.Contains(refused.Error(), "None of your roles") {
		t.Errorf("for Noor: %v", refused)
	}
	_, err = sandbox.CallWith(t.Context(), wiki.URL, "search_wiki", e.Flow(emastest.Dana, "resource", e.Wiki.URL).Tokens().AccessToken)
	e.Must(err)
	wiki.Close()
	e.Must(refused)
	if reply := e.Call(e.Tickets, "create_ticket", exchanged); !strings.Contains(reply.Body, "create_ticket ran for "+emastest.Dana.Email) {
		t.Errorf("at tickets: %v", reply)
	}
	for _, h := range []http.Header{header, {}} {
		if _, err := g.Exchange(t.Context(), h, e.Tickets.URL); err == nil {
			t.Error("exchanged a token with no open request")
		}
	}
}
