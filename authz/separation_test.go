package authz_test

import (
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// separate keeps reading the wiki apart from writing tickets.
func separate(p *policyv1.Policy) {
	p.Servers[0].Scopes[1].Labels, p.Servers[1].Scopes[0].Labels = []string{"consequential"}, []string{"reads_untrusted"}
	p.Separations = []*policyv1.Separation{{Clients: []string{"cli", "nightly"}}}
}

const approveButton = "Allow for 5 minutes"

func TestSecondLabelNeedsAFreshApproval(t *testing.T) {
	e := start(t)
	e.EditPolicy(separate)
	wiki := e.Flow(dana, "resource", e.Wiki.URL).Tokens()
	write := e.Flow(dana, "scope", "tickets:write")
	for range 2 { // it is never remembered
		want(t, "button", write.Open().Text("allow"), approveButton)
		tokens := write.Tokens()
		want(t, "scope", tokens.Scope, "tickets:read tickets:write")
		want(t, "it lasts minutes", tokens.ExpiresIn <= 300, true)
		want(t, "a refresh is no longer", e.Claims(e.OK(e.Refresh(tokens.RefreshToken)).AccessToken).Expires, e.Claims(tokens.AccessToken).Expires)
	}
	want(t, "the first label keeps its life", e.OK(e.Refresh(wiki.RefreshToken)).ExpiresIn, 900)
	want(t, "for an unlabelled scope", e.Flow(dana, "prompt", "consent").Open().Text("allow"), "Allow")
	want(t, "for another person", e.Flow(sam, "scope", "tickets:write").Tokens().ExpiresIn, 900)
	want(t, "through another client", e.Flow(dana, "scope", "tickets:write", "client_id", e.AgentID).Tokens().ExpiresIn, 900)

	e.EditPolicy(func(p *policyv1.Policy) { p.Separations[0].Resolution = "refuse" })
	page := write.Open()
	want(t, "status when no approval will do", page.Status, http.StatusForbidden)
	wantIn(t, page.Text("message"), "untrusted")

	// Disconnecting the wiki frees the other label, which is then the first.
	e.OK(e.Post(metadata.RevokePath, url.Values{"client_id": {"cli"}, "token": {wiki.RefreshToken}}))
	want(t, "once the first is given up", write.Tokens().ExpiresIn, 900)
	want(t, "status for the wiki", e.Flow(dana, "resource", e.Wiki.URL).Open().Status, http.StatusForbidden)
}

func TestNewSeparationReachesExistingGrants(t *testing.T) {
	e := start(t)
	wiki, write := e.Flow(dana, "resource", e.Wiki.URL).Tokens(), e.Flow(dana, "scope", "tickets:write").Tokens()
	e.EditPolicy(separate)
	e.Dies(wiki.AccessToken)
	e.Dies(write.AccessToken)
	e.OK(e.Refresh(wiki.RefreshToken))
	want(t, "what is left without an approval", e.OK(e.Refresh(write.RefreshToken)).Scope, "tickets:read")
	e.Refused(e.Refresh(write.RefreshToken, "scope", "tickets:write"), "invalid_grant")
}

func TestConsentWithoutTheWarningIsNoApproval(t *testing.T) {
	e := start(t)
	e.EditPolicy(separate)
	write := e.Flow(dana, "scope", "tickets:write")
	page := write.Open()
	e.Flow(dana, "resource", e.Wiki.URL).Tokens()
	back, err := write.Browser.Press(t.Context(), page, "allow")
	e.Must(err)
	want(t, "scope", e.OK(e.Token(write.Redemption(back.URL.Query().Get("code")))).Scope, "tickets:read")
}

func TestAllScopesAndSkippedConsentDoNotGiveBothLabels(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) {
		separate(p)
		p.Servers[0].Scopes[0].Labels, p.Servers[0].Scopes[1].Implies = []string{"reads_untrusted"}, nil
		p.Roles[0].Access[0].Scopes = []string{"tickets:read", "tickets:write"}
		p.Clients[1].AllScopes, p.Clients[1].SkipConsent, p.Clients[1].RedirectUris = new(true), true, []string{"https://cli.example/cb"}
		p.Separations[0].ApprovalLifetime = durationpb.New(3 * time.Minute)
	})
	secret := e.ClientSecret("cli")
	want(t, "up front", e.Flow(dana, "redirect_uri", "").Tokens("client_secret", secret).Scope, "tickets:read")
	want(t, "when it asks", e.Flow(dana, "redirect_uri", "", "scope", "tickets:write").Open().Text("allow"), "Allow for 3 minutes")
}

func TestRacersWithNoBrowserGetOneLabel(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		e.EditPolicy(func(p *policyv1.Policy) {
			separate(p)
			p.Roles[2].Access = []*policyv1.Access{p.Roles[0].Access[0], p.Roles[1].Access[0]}
		})
		secret := e.ClientSecret("nightly")
		forms := []url.Values{e.MachineForm(secret, "scope", "tickets:write"), e.MachineForm(secret, "resource", e.Wiki.URL)}
		var replies [2][]*sandbox.Reply
		var racers sync.WaitGroup
		for i, form := range forms {
			replicas := replicasOf(e)
			racers.Go(func() { replies[i] = raceAt(t, replicas, form) })
		}
		racers.Wait()
		winner := 0
		if replies[0][0].Status != http.StatusOK {
			winner = 1
		}
		for i := range replies[0] {
			e.OK(replies[winner][i])
			e.Refused(replies[1-winner][i], "invalid_scope")
		}
	})
}

func TestHopCannotAddTheSecondLabel(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) {
		separate(p)
		p.Servers[1].Calls = []*policyv1.Call{{Server: "tickets", Scopes: []string{"tickets:write"}}}
	})
	wiki := e.Flow(dana, "resource", e.Wiki.URL).Tokens().AccessToken
	e.Refused(e.Token(hopForm(e.Wiki, e.Tickets, wiki, "scope", "tickets:write")), "invalid_scope")
	e.OK(e.Token(hopForm(e.Wiki, e.Tickets, wiki, "scope", "tickets:read")))
}
