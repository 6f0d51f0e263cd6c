package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-json-experiment/json"
	"golang.org/x/net/html"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// An employee has a browser open on their page.
type employee struct {
	*sandbox.Page
	t       *testing.T
	e       *emastest.Env
	browser *sandbox.Browser
}

func openMe(t *testing.T, e *emastest.Env, person idptest.User) *employee {
	t.Helper()
	me := &employee{t: t, e: e, browser: sandbox.NewBrowser(person.Subject)}
	me.open(e.Issuer)
	return me
}

func (me *employee) open(address string) {
	me.t.Helper()
	var err error
	me.Page, err = me.browser.Open(me.t.Context(), address)
	me.e.Must(err)
}

func (me *employee) press(id string) {
	me.t.Helper()
	var err error
	me.Page, err = me.browser.Press(me.t.Context(), me.Page, id)
	me.e.Must(err)
}

func (me *employee) sees(id string, texts ...string) {
	me.t.Helper()
	for _, text := range texts {
		if !strings.Contains(me.Text(id), text) {
			me.t.Fatalf("%s does not show %q: %q on %v", id, text, me.Text(id), me.Page)
		}
	}
}

// cannotDisconnect posts the form, and requires a refusal that an admin sees with that reason.
func (me *employee) cannotDisconnect(form url.Values, reason string) {
	me.t.Helper()
	page, err := me.browser.Send(me.t.Context(), http.MethodPost, me.e.Issuer+"/me/disconnect", form)
	me.e.Must(err)
	if page.Status != http.StatusBadRequest || !page.Has("return") {
		me.t.Fatalf("got %v, want a refusal that leads back", page)
	}
	if got := me.e.Reason(page.Text("ref")); !strings.Contains(got, reason) {
		me.t.Errorf("refused because %q, want %q", got, reason)
	}
}

func (me *employee) mustSignIn() {
	me.t.Helper()
	response, err := me.browser.HTTP.Get(me.e.Issuer + "/me")
	me.e.Must(err)
	defer response.Body.Close()
	if to := response.Header.Get("Location"); !strings.HasPrefix(to, me.e.Config.IdentityProviders[0].Issuer) {
		me.t.Fatalf("got HTTP %d to %q, want a trip to the provider", response.StatusCode, to)
	}
}

func disconnectButton(e *emastest.Env, tokens *sandbox.Reply) string {
	return "disconnect-" + e.Claims(tokens.AccessToken).Grant
}

func TestMeDisconnects(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		first, second := e.Flow(emastest.Dana, "scope", "tickets:write").Tokens(), e.Flow(emastest.Dana).Tokens()
		e.Works(first.AccessToken)
		me := openMe(t, e, emastest.Dana)
		me.sees("connections", "cli to tickets", "Read tickets · Create and edit tickets", "Since", "Last active")
		me.sees("servers", e.Tickets.URL, "Create and edit tickets", e.Wiki.URL, "Search the wiki")
		for _, hidden := range []string{"Delete tickets", "nightly", first.AccessToken, first.RefreshToken} {
			if strings.Contains(me.HTML, hidden) {
				t.Errorf("the page shows %q", hidden)
			}
		}
		consent := e.Flow(emastest.Dana).Open()
		if got := me.Header.Get("Content-Security-Policy"); got == "" || got != consent.Header.Get("Content-Security-Policy") {
			t.Errorf("the content security policy is %q", got)
		}
		if !strings.Contains(consent.HTML, "Reconnect") {
			t.Fatal("the consent was not remembered")
		}

		if o.Redis { // the form is shown by one replica and sent to another
			var err error
			me.Page, err = me.browser.Send(t.Context(), http.MethodPost, e.NewReplica().URL+"/me/disconnect", me.Fields(disconnectButton(e, first)))
			e.Must(err)
		} else {
			me.press(disconnectButton(e, first))
		}
		me.sees("done", "cli is disconnected from tickets")
		if e.Active(first.AccessToken) || me.Has(disconnectButton(e, first)) || !me.Has(disconnectButton(e, second)) {
			t.Error("it did not end that connection alone")
		}
		e.Dies(first.AccessToken)
		e.Refused(e.Refresh(first.RefreshToken), "invalid_grant")
		e.Works(second.AccessToken)
		if strings.Contains(e.Flow(emastest.Dana).Open().HTML, "Reconnect") {
			t.Error("the consent is still remembered")
		}
		events, err := e.Admin.ListEvents(t.Context(), &adminv1.ListEventsRequest{User: emastest.Dana.Email, Server: "tickets"})
		e.Must(err)
		for _, event := range events.Events {
			if event.Type == "grant.ended" && event.Reason == "the person disconnected it" && event.Actor == e.Claims(first.AccessToken).Subject {
				return
			}
		}
		t.Errorf("it was not audited: %v", events)
	})
}

func TestMeRefuses(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	tokens := e.Flow(emastest.Dana).Tokens()
	dana, noor := openMe(t, e, emastest.Dana), openMe(t, e, emastest.Noor)
	id, noorsToken := e.Claims(tokens.AccessToken).Grant, noor.Fields("sign-out").Get("csrf")
	page := dana.Page
	form := func(pairs ...string) url.Values {
		return emastest.Edit(page.Fields(disconnectButton(e, tokens)), pairs...)
	}

	noor.sees("connections", "Nothing is connected")
	if strings.Contains(noor.HTML, e.Tickets.URL) || strings.Contains(noor.HTML, id) {
		t.Error("Noor sees what is Dana's")
	}
	noor.cannotDisconnect(form("csrf", noorsToken), "another person's")
	dana.cannotDisconnect(form("csrf", noorsToken), "not shown to this sign-in")
	dana.cannotDisconnect(form("csrf", ""), "not shown to this sign-in")
	dana.cannotDisconnect(form("connection", "unknown"), "")
	dana.cannotDisconnect(form("connection", ""), "")
	for _, path := range []string{"/me/disconnect", "/me/sign-out"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, e.Issuer+path, strings.NewReader(form().Encode()))
		e.Must(err)
		request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Sec-Fetch-Site": {"cross-site"}}
		response, err := dana.browser.HTTP.Do(request)
		e.Must(err)
		if e.Must(response.Body.Close()); response.StatusCode != http.StatusBadRequest {
			t.Errorf("%s from another site got HTTP %d", path, response.StatusCode)
		}
	}
	if dana.open(e.Issuer + "/me?disconnected=" + id); dana.Has("done") {
		t.Error("a link made the page say that a live connection had ended")
	}

	issuer, err := url.Parse(e.Issuer)
	e.Must(err)
	copied := dana.browser.HTTP.Jar.Cookies(issuer)
	dana.press("sign-out")
	dana.sees("message", "keep working")
	dana.browser.HTTP.Jar.SetCookies(issuer, copied)
	dana.cannotDisconnect(form(), "not signed in")
	dana.mustSignIn()
	e.Works(e.OK(e.Refresh(tokens.RefreshToken)).AccessToken)

	dana = openMe(t, e, emastest.Dana)
	dana.press(disconnectButton(e, tokens))
	if noor.open(dana.URL.String()); noor.Has("done") || !dana.Has("done") {
		t.Error("the news of a disconnection is not for Dana alone")
	}
}

func TestMeSessionEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reason string
		end    func(*testing.T, *emastest.Env)
	}{
		"revoked": {"not signed in", func(_ *testing.T, e *emastest.Env) { e.Revoke(emastest.Dana) }},
		"offboarded": {"not signed in", func(t *testing.T, e *emastest.Env) {
			_, err := e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Dana.Email})
			e.Must(err)
		}},
		"old": {"older than", func(_ *testing.T, e *emastest.Env) {
			e.Reconfigure(func(cfg *configv1.Config) {
				cfg.Lifetimes = &configv1.Lifetimes{AccessToken: durationpb.New(time.Second)}
			})
			time.Sleep(time.Second)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := emastest.Start(t, emastest.Options{})
			button := disconnectButton(e, e.Flow(emastest.Dana).Tokens())
			me := openMe(t, e, emastest.Dana)
			c.end(t, e)
			me.cannotDisconnect(me.Fields(button), c.reason)
			me.mustSignIn()
		})
	}
}

// giveStaff adds a server that everyone may read through every client.
func giveStaff(p *policyv1.Policy, name, resource string) {
	p.Servers = append(p.Servers, &policyv1.Server{Name: name, Resource: resource, Scopes: []*policyv1.Scope{
		{Name: "read", Description: "Read everything", Baseline: true, Tools: []string{"*"}},
	}})
	p.Roles[1].Access = append(p.Roles[1].Access, &policyv1.Access{Server: name, Scopes: []string{"read"}, Clients: []string{"*"}})
}

func TestMeWithManyServers(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) {
		for i := range 998 {
			giveStaff(p, fmt.Sprintf("s%03d", i), fmt.Sprintf("https://mcp.acme.example/%03d", i))
		}
	})
	me := openMe(t, e, emastest.Dana)
	if me.sees("servers", "1 to 20 of 1000", "s019"); len(me.HTML) > 100<<10 {
		t.Errorf("the page has %d bytes", len(me.HTML))
	}
	for query, want := range map[string]string{"servers=9999": "981 to 1000", "servers=-1": "1 to 20", "servers=x": "1 to 20", "q=nothing": "None of your servers"} {
		me.open(e.Issuer + "/me?" + query)
		me.sees("servers", want)
	}
	me.open(e.Issuer + "/me?q=S9")
	me.press("next-servers")
	me.sees("servers", "21 to 40 of 98", "s920")
}

func TestMeQuotesSnippets(t *testing.T) {
	t.Parallel()
	const address = `https://mcp.acme.example/it's/$(false);x?a=1&b=*`
	e := emastest.Start(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) {
		giveStaff(p, "café", address)
		for _, preset := range []string{"claude-code", "codex", "mcp-remote", "vscode", "cursor", "gemini-cli"} {
			p.Clients = append(p.Clients, &policyv1.Client{Preset: preset})
		}
	})
	me := openMe(t, e, emastest.Dana)
	me.open(e.Issuer + "/me?q=caf")
	root, err := html.Parse(strings.NewReader(me.HTML))
	e.Must(err)
	var files, commands int
	for n := range root.Descendants() {
		if n.Data != "pre" {
			continue
		}
		switch snippet := n.FirstChild.FirstChild.Data; {
		case snippet == address:
		case strings.HasPrefix(snippet, "{"):
			var file map[string]map[string]struct {
				URL     string `json:"url"`
				HTTPURL string `json:"httpUrl"`
			}
			e.Must(json.Unmarshal([]byte(snippet), &file))
			if files++; file["servers"]["café"].URL+file["mcpServers"]["café"].URL+file["mcpServers"]["café"].HTTPURL != address {
				t.Errorf("the address is not in %s", snippet)
			}
		default:
			command, _, _ := strings.Cut(snippet, "\n")
			words, err := exec.Command(need.Program(t, "sh"), "-c", `printf '%s\n' `+command).Output()
			if commands++; err != nil || !strings.Contains(string(words), "\n"+address+"\n") {
				t.Errorf("a shell reads %s as %q, %v", command, words, err)
			}
		}
	}
	if files != 3 || commands != 3 {
		t.Errorf("got %d files and %d commands, want 3 of each", files, commands)
	}
}

func TestMeInChromium(t *testing.T) {
	t.Parallel()
	const hostileClient, hostileServer = `</bdi><img src=x onerror=alert(1)>`, `"><script>alert("2")</script>`
	e, b := emastest.Start(t, emastest.Options{}), startChromium(t)
	e.Web.Publish(e.AgentID, fmt.Sprintf(`{"client_id": %q, "client_name": %q,
		"redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"], "token_endpoint_auth_method": "none"}`, e.AgentID, hostileClient))
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[0].Title, p.Servers[1].Title = "Tickets", hostileServer
		p.Clients = append(p.Clients, &policyv1.Client{Preset: "claude-code"}, &policyv1.Client{Preset: "vscode"})
		p.Roles[0].Access[0].Clients = []string{"cli", "claude-code"}
		p.Roles[0].Access = append(p.Roles[0].Access, &policyv1.Access{Server: "tickets", Scopes: []string{"tickets:read"}, Clients: []string{"vscode"}})
	})
	e.Flow(emastest.Dana, "scope", "tickets:write").Tokens()
	tokens := e.Flow(emastest.Dana, "client_id", e.AgentID, "resource", e.Wiki.URL).Tokens()
	e.Works(tokens.AccessToken)
	check := func(name string, texts ...string) {
		t.Helper()
		b.shows(texts...)
		if inTab(b, chromedp.Evaluate[bool](`document.querySelector("img, script") !== null || document.cookie !== ""`)) {
			t.Errorf("on %s, a title became markup or a script can read a cookie", name)
		}
		b.checkLayout(name)
		b.requireNoComplaints()
	}

	e.IdP.SignInAs(emastest.Dana.Subject)
	b.open(e.Issuer)
	inTab(b, chromedp.Evaluate[bool](`document.querySelectorAll("article:last-of-type details").forEach(d => d.open = true), true`))
	check("me", hostileClient+" to "+hostileServer, "claude mcp add --transport http tickets "+e.Tickets.URL, "Through this client, only: Read tickets")

	inTab(b, chromedp.Focus(chromedp.ID(disconnectButton(e, tokens))))
	b.load(chromedp.KeyEvent("\r"))
	check("me-disconnected", hostileClient+" is disconnected from "+hostileServer)
	e.Dies(tokens.AccessToken)

	b.press("sign-out")
	check("me-signed-out", "You have signed out")

	e.EditPolicy(func(p *policyv1.Policy) { p.Roles[1].Members = p.Roles[0].Members })
	e.IdP.SignInAs(emastest.Noor.Subject)
	b.open(e.Issuer + "/me?prompt=login")
	check("me-empty", "Nothing is connected", "You have no servers yet", "it-help@acme.example")
}
