package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/redisstore"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const consoleMarkup = `<img id=planted src=x onerror=alert(1)>`

func (b *tab) enterConsole(e *emastest.Env, address string, who idptest.User) {
	b.t.Helper()
	e.IdP.SignInAs(who.Subject)
	b.open(address)
	b.press("sign-in")
	b.press("allow")
}

func (b *tab) fill(pairs ...string) {
	b.t.Helper()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		inTab(b, chromedp.Evaluate[string](fmt.Sprintf("document.getElementById(%q).value = %q", pairs[0], pairs[1])))
	}
}

func (b *tab) follow(selector string) { b.load(chromedp.Click(chromedp.CSS(selector))) }

// inspect requires a page to show some texts, with no markup planted, and to suit every screen.
func (b *tab) inspect(name string, texts ...string) {
	b.t.Helper()
	b.shows(texts...)
	if inTab(b, chromedp.Evaluate[bool](`!!document.getElementById("planted") || document.cookie != ""`)) {
		b.t.Errorf("%s has planted markup, or script can read a cookie", name)
	}
	b.checkLayout("console-" + name)
	b.requireNoComplaints()
}

func TestConsoleOffboarding(t *testing.T) {
	t.Parallel()
	b, dana := startChromium(t), emastest.Dana
	dana.Name = "Dana " + consoleMarkup
	e, console := startConsole(t, emastest.Options{IdP: idptest.Options{Users: []idptest.User{dana, emastest.Sam, emastest.Noor}}})
	token := e.Flow(dana).Tokens().AccessToken
	e.Flow(dana, "scope", "tickets:admin").Open()

	b.open(console)
	b.inspect("sign-in", "Sign in to the console")
	b.enterConsole(e, console+"people?q=1042", emastest.Noor)
	b.inspect("people", dana.Name)
	b.follow("tbody a")
	b.inspect("person", dana.Name, "support-team", e.Tickets.URL, "request.refused")
	person := b.location().String()

	// Another port is the same site, so the cookie is sent, and only the origin gives it away.
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><link rel=icon href="data:,"><form method=post action="%s/offboard"><button id=bait>Win</button></form>`, person)
	}))
	defer elsewhere.Close()
	b.open(elsewhere.URL)
	if status := b.press("bait"); status != http.StatusForbidden {
		t.Errorf("a form on another origin got HTTP %d", status)
	}
	b.inspect("cross-site", "another site")
	e.Works(token)

	b.open(person)
	b.press("offboard")
	b.inspect("confirm", "Offboard "+dana.Name)
	e.Works(token)
	b.fill("reason", consoleMarkup)
	b.press("confirm")
	e.Dies(token)
	b.awaits("This receipt will not change")
	b.inspect("receipt", consoleMarkup, "tickets-1 confirmed")
	b.press("menu-receipts")
	b.inspect("receipts", "blocked")
	b.open(console + "leavers?state=blocked")
	b.inspect("leavers", dana.Email)
	b.press("menu-overview")
	b.shows("Slowest of the last 1")

	b.press("menu-audit")
	b.fill("user", dana.Email)
	b.press("search")
	b.inspect("audit", consoleMarkup, "request.refused")
	b.open(console + "audit?to=2020-01-01")
	b.shows("No events")

	b.open(person)
	b.press("reinstate")
	b.press("confirm")
	e.IdP.SignInAs(dana.Subject)
	e.Works(e.Flow(dana).Tokens().AccessToken)
	b.press("sign-out")
	b.shows("Sign in to the console")
}

// awaits lets the page change by itself until it shows a text.
func (b *tab) awaits(text string) {
	b.t.Helper()
	need.Eventually(b.t, "the page shows "+text, func() bool {
		return strings.Contains(inTab(b, chromedp.Evaluate[string]("document.body.innerText")), text)
	})
}

func TestConsoleReviews(t *testing.T) {
	t.Parallel()
	b := startChromium(t)
	e, console := startConsole(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Title, p.Clients[1].Title = consoleMarkup, consoleMarkup })
	e.Flow(emastest.Dana).Tokens()
	e.Flow(emastest.Dana, "client_id", "unknown-agent").Open()
	_, err := e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: "gone@acme.example", Remember: true})
	e.Must(err)
	pulled, err := e.Admin.PullContract(t.Context(), &adminv1.PullContractRequest{Server: "wiki"})
	e.Must(err)
	_, err = e.Admin.ApproveContract(t.Context(), &adminv1.ApproveContractRequest{Server: "wiki", File: strings.Replace(pulled.Live.File, "A sample tool.", consoleMarkup, 1)})
	e.Must(err)

	b.enterConsole(e, console, emastest.Noor)
	b.inspect("overview", "Tokens issued", "1\nUnmatched leavers\ngone@acme.example", "1\nClient requests", "1\nContract changes\nwiki", "0\nSilent guards")
	b.press("menu-clients")
	b.inspect("clients", "unknown-agent")
	b.press("menu-access")
	b.inspect("access", consoleMarkup, "tickets:write", "wiki:read")
	b.fill("role", "report")
	b.press("search")
	b.shows("reporting", "Roles 1–1 of 1", "Servers 1–1 of 1")

	b.press("menu-servers")
	b.inspect("servers", consoleMarkup, "Tools changed")
	b.press("server-wiki")
	b.press("pull")
	b.inspect("contract", consoleMarkup, "A sample tool.")
	b.press("approve")
	b.shows("Nothing to approve")
	b.press("menu-overview")
	b.shows("0\nContract changes")

	b.press("menu-policy")
	b.inspect("history", "In force", "owners")
	b.press("menu-explain")
	b.fill("user", emastest.Dana.Email, "client", "cli", "server", "tickets", "name", "create_ticket")
	b.press("ask")
	b.shows("Allowed")
	b.fill("name", "delete_ticket")
	b.press("ask")
	b.inspect("explain", "Denied", "tickets:admin")

	b.press("sign-out")
	e.IdP.SignInAs(emastest.Sam.Subject)
	b.open(e.Flow(emastest.Sam, "prompt", "login").URL())
	b.enterConsole(e, console+"people/"+emastest.Dana.Email, emastest.Sam)
	b.inspect("viewer", "Offboarding needs the admin scope offboarder", "This needs the admin scope auditor")
}

func TestConsoleReceiptFillsIn(t *testing.T) {
	t.Parallel()
	b := startChromium(t)
	e, console := startConsole(t, emastest.Options{Redis: true})
	e.Flow(emastest.Dana).Tokens()
	// A guard that confirms only when the test says.
	driver, err := redisstore.Open(t.Context(), redisstore.Options{Addrs: e.Config.Redis.Addrs, Prefix: e.Config.Redis.Prefix, Logger: slog.New(slog.DiscardHandler)})
	e.Must(err)
	defer driver.Close()
	book, slow := receipt.Book{Store: &store.Store{Driver: driver}}, receipt.Guard{Resource: e.Tickets.URL, ID: "slow", Name: "slow"}

	b.enterConsole(e, console+"people/"+emastest.Dana.Email+"/revoke", emastest.Noor)
	e.Must(book.Attend(t.Context(), slow))
	b.press("confirm")
	b.shows("slow has not confirmed yet")
	e.Must(book.Confirm(t.Context(), slow, []string{path.Base(b.location().Path)}))
	b.awaits("slow confirmed")
	b.awaits("This receipt will not change")
	b.requireNoComplaints()
}
