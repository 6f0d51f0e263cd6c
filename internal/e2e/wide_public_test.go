package e2e

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/dpop"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/probe"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
)

// What clients, employees and guards call.
var wideOAuth = []wideRow{
	{"sign-in, consent and code (groups)", 100, func(w *wide, n int) {
		flow := w.Flow(w.member(n))
		w.start()
		flow.Tokens()
	}},
	{"refresh (groups)", 100, func(w *wide, n int) {
		tokens := w.Flow(w.member(n)).Tokens()
		w.start()
		w.OK(w.Refresh(tokens.RefreshToken))
	}},
	{"GET /me (groups)", 100, func(w *wide, n int) {
		flow := w.Flow(w.member(n))
		flow.Tokens()
		w.start()
		_ = w.open(flow.Browser, w.Issuer+"/me", crowd.Resource(0))
	}},
	{"DPoP refresh", 0, func(w *wide, _ int) {
		key, tokens := w.boundTokens()
		proof := w.prove(key, w.Issuer+metadata.TokenPath, "")
		w.start()
		w.check(w.OK(w.Token(emastest.RefreshForm(tokens.RefreshToken), proof[:2]...)).TokenType == "DPoP")
	}},
	{"DPoP call through a guard", 0, func(w *wide, _ int) {
		key, tokens := w.boundTokens()
		header := append(w.prove(key, w.Tickets.URL, tokens.AccessToken), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		w.start()
		reply, err := sandbox.Do(w.t.Context(), http.MethodPost, w.Tickets.URL, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search_tickets"}}`, header...)
		w.check(err == nil && strings.Contains(reply.Body, "search_tickets ran"))
	}},
	{"token exchange", 0, func(w *wide, _ int) {
		parent := w.Flow(w.member(1)).Tokens().AccessToken
		w.start()
		w.check(w.OK(w.Token(url.Values{
			"grant_type": {metadata.TokenExchangeGrant}, "subject_token": {parent}, "subject_token_type": {metadata.AccessTokenType},
			"resource": {w.Wiki.URL}, "client_id": {w.Tickets.Credential.ClientId}, "client_secret": {w.Tickets.Credential.ClientSecret},
		})).Scope == "wiki:read")
	}},
	{"a client revokes its grant", 0, func(w *wide, _ int) {
		tokens := w.Flow(w.member(1)).Tokens()
		w.start()
		w.OK(w.Post(metadata.RevokePath, url.Values{"client_id": {"cli"}, "token": {tokens.RefreshToken}}))
		w.stop()
		w.check(!w.Active(tokens.AccessToken))
	}},
	{"a guard's first snapshot", 0, func(w *wide, _ int) {
		id, secret := w.Tickets.Credential.ClientId, w.Tickets.Credential.ClientSecret
		g, err := guard.New(guard.Config{Issuer: w.Issuer, ClientID: id, ClientSecret: secret, Logger: slog.New(slog.DiscardHandler)})
		w.Must(err)
		defer g.Close()
		w.Must(g.Ready(w.t.Context()))
	}},
	{"a guard reports usage (rows)", 40, func(w *wide, n int) {
		report := &feedv1.ReportUsageRequest{}
		for i := range n {
			subject := personID(w.Person((w.turn*n + i) % w.People))
			report.Usage = append(report.Usage, &feedv1.Usage{Subject: subject, ClientId: "cli", Tool: "search_tickets", Requests: 1, Last: time.Now().Unix()})
		}
		w.start()
		ask(w, feedv1connect.NewFeedServiceClient(asGuard{w.Tickets.Credential}, w.Issuer).ReportUsage, report)
	}},
}

// What HR systems and identity providers call.
var wideSignals = []wideRow{
	{"HR webhook (leavers)", 100, func(w *wide, n int) {
		var leavers []string
		for range n {
			leavers = append(leavers, byEmail(w.someone()))
		}
		w.start()
		id := w.terminate("[" + strings.Join(leavers, ",") + "]")
		w.undo(id, n)
	}},
	{"HR webhook, until a guard refuses", 0, func(w *wide, _ int) {
		u := w.member(1)
		token := w.signIn(u).AccessToken
		w.start()
		w.terminate(byEmail(u))
		w.Dies(token)
	}},
	{"Okta event hook", 0, func(w *wide, _ int) {
		u := w.someone()
		w.oktaHook(oktaEventBody("user.session.clear", time.Now(), u, ""))
		w.cameFrom("okta:corp", u)
	}},
	{"Global Token Revocation", 0, func(w *wide, _ int) {
		u, bearer := w.someone(), w.logoutJWT(logoutTyp, time.Now())
		w.start()
		w.status(w.logout(logoutEmail(u), bearer), http.StatusNoContent)
		w.cameFrom("logout:corp", u)
	}},
	{"SCIM, create a user", 0, func(w *wide, _ int) { w.provision(w.hire()) }},
	{"SCIM, find a user", 0, func(w *wide, _ int) { w.account(w.someone()) }},
	{"SCIM, the last page of users", 100, func(w *wide, n int) { w.accounts(w.People-n, n) }},
	{"SCIM, replace a user", 0, func(w *wide, _ int) {
		u := w.someone()
		path := w.account(u)
		w.start()
		w.OK(w.scim(http.MethodPut, path, crowd.Account(u)))
	}},
	{"SCIM, deactivate a user", 0, func(w *wide, _ int) {
		u := w.someone()
		path := w.account(u)
		w.start()
		w.patch(path, `{"op":"Replace","path":"active","value":"False"}`)
		w.cameFrom("scim:corp", u)
		w.patch(path, `{"op":"Replace","path":"active","value":"True"}`)
	}},
	{"SCIM, delete a user", 0, func(w *wide, _ int) {
		path := "/Users/" + w.provision(w.hire())
		w.start()
		w.status(w.scim(http.MethodDelete, path, ""), http.StatusNoContent)
	}},
	{"SCIM, create a group (members)", 200, func(w *wide, n int) {
		ids := w.accounts(0, n)
		w.start()
		w.createGroup(rand.Text(), ids...)
	}},
	{"SCIM, read a group (members)", 200, func(w *wide, n int) {
		group, _ := w.group(n)
		w.check(strings.Count(w.OK(w.scim(http.MethodGet, group, "")).Body, `"value"`) == n)
	}},
	{"SCIM, rename a group (members)", 200, func(w *wide, n int) {
		group, _ := w.group(n)
		w.patch(group, fmt.Sprintf(`{"op":"Replace","path":"displayName","value":%q}`, rand.Text()))
	}},
	{"SCIM, remove one of a group's members", 200, func(w *wide, n int) {
		group, ids := w.group(n)
		w.patch(group, `{"op":"Remove","path":"members","value":`+memberList(ids[0])+`}`)
		w.regrouped(1)
	}},
	{"SCIM, empty a group (members)", 200, func(w *wide, n int) {
		group, _ := w.group(n)
		w.patch(group, `{"op":"remove","path":"members"}`)
		w.regrouped((n-1)%250 + 1) // those of the last commit
	}},
}

// member returns someone new who may use tickets, and is in n of the crowd's groups.
func (w *wide) member(n int) idptest.User {
	u := w.hire()
	for i := range n - 1 {
		u.Groups = append(u.Groups, crowd.Group(i))
	}
	w.IdP.PutUser(u)
	w.IdP.SignInAs(u.Subject) // or the provider's page, which lists everyone, would be most of what is timed
	return u
}

// someone returns one of the second half of the crowd. The first half keep their grants, for the rows that read them.
func (w *wide) someone() idptest.User {
	w.used++
	return w.Person(w.People/2 + w.used%(w.People/2))
}

func (w *wide) open(b *sandbox.Browser, address, want string) *sandbox.Page {
	w.t.Helper()
	page, err := b.Open(w.t.Context(), address)
	return w.shows(page, err, want)
}

func (w *wide) shows(page *sandbox.Page, err error, want string) *sandbox.Page {
	w.t.Helper()
	if w.Must(err); page.Status != http.StatusOK || !strings.Contains(page.HTML, want) {
		w.t.Fatalf("%q is not in %v", want, page)
	}
	return page
}

// prove returns the names and values of the headers that present a token with a DPoP key.
func (w *wide) prove(key probe.Key, address, token string) []string {
	r, err := http.NewRequest(http.MethodPost, address, nil)
	w.Must(err)
	w.Must(key.Present(token)(r))
	return []string{dpop.Header, r.Header.Get(dpop.Header), "Authorization", r.Header.Get("Authorization")}
}

func (w *wide) boundTokens() (probe.Key, *sandbox.Reply) {
	key, err := probe.NewKey(true)
	w.Must(err)
	flow := w.Flow(w.member(1))
	return key, w.OK(w.Token(flow.Redemption(flow.Code()), w.prove(key, w.Issuer+metadata.TokenPath, "")[:2]...))
}

type asGuard struct {
	*adminv1.CreateServerCredentialResponse
}

func (g asGuard) Do(r *http.Request) (*http.Response, error) {
	r.SetBasicAuth(g.ClientId, g.ClientSecret)
	return http.DefaultClient.Do(r)
}

// cameFrom stops the clock, and checks the source of a person's latest receipt.
func (w *wide) cameFrom(source string, u idptest.User) {
	w.t.Helper()
	w.stop()
	w.equal("the receipt's source", w.latestReceipt(u.Email).Source, source)
}

func (w *wide) regrouped(people int) {
	w.t.Helper()
	w.stop()
	effects := w.latestReceipt("").Effects
	w.check(len(effects) == people && effects[0].Action == "regrouped")
}

func (w *wide) account(u idptest.User) (path string) {
	ids := scimIDs(w.OK(w.scim(http.MethodGet, "/Users?filter="+url.QueryEscape(`userName eq "`+u.Email+`"`), "")))
	w.check(len(ids) == 1)
	return "/Users/" + ids[0]
}

func (w *wide) accounts(skip, n int) (ids []string) {
	for len(ids) < n {
		page := scimIDs(w.OK(w.scim(http.MethodGet, fmt.Sprintf("/Users?startIndex=%d&count=%d", skip+len(ids)+1, n-len(ids)), "")))
		w.check(len(page) > 0)
		ids = append(ids, page...)
	}
	return ids
}

func scimIDs(list *sandbox.Reply) (ids []string) {
	for _, rest := range strings.Split(list.Body, `"id":"`)[1:] {
		ids = append(ids, rest[:strings.IndexByte(rest, '"')])
	}
	return ids
}

// group makes SCIM the source of groups, creates one, and starts the clock.
func (w *wide) group(members int) (path string, ids []string) {
	if w.Config.IdentityProviders[0].GroupsSource != "scim" {
		w.Reconfigure(groupsFromSCIM)
		w.awaitGuards()
	}
	ids = w.accounts(w.turn*members%max(w.People-members, 1), members)
	path = w.createGroup(rand.Text(), ids...)
	w.start()
	return path, ids
}

// awaitGuards waits until the guards are back on the feed, so that no later row pays for their snapshots.
func (w *wide) awaitGuards() {
	id := ask(w, w.Admin.RevokePerson, &adminv1.RevokePersonRequest{User: w.someone().Email}).Receipt.Id
	need.Eventually(w.t, "both guards confirm", func() bool {
		var confirmed int
		for _, s := range ask(w, w.Admin.GetReceipt, &adminv1.GetReceiptRequest{Id: id}).Receipt.Servers {
			for _, g := range s.Guards {
				if g.Confirmed != nil {
					confirmed++
				}
			}
		}
		return confirmed == 2
	})
}
