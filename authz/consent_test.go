package authz_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const loopbackWarning = "program on this computer"

func TestConsentPageShowsWhatIsAsked(t *testing.T) {
	e := start(t)
	page := e.Flow(dana, "client_id", e.AgentID, "scope", "tickets:write tickets:admin").Open()
	wantIn(t, page.HTML, "Sample Agent", strings.TrimPrefix(e.Web.URL, "https://"), "localhost:49152", loopbackWarning,
		e.Tickets.URL, "Create and edit tickets", "Read tickets", "Not included", "Delete tickets", dana.Email)
	policy := page.Header.Get("Content-Security-Policy")
	wantIn(t, policy, "frame-ancestors 'none'", "default-src 'none'")
	want(t, "form-action", strings.Contains(policy, "form-action"), false)

	hosted := e.Flow(dana, "client_id", e.AgentID, "redirect_uri", "https://agent.example/callback").Open()
	wantIn(t, hosted.HTML, "agent.example")
	want(t, "warns of loopback", strings.Contains(hosted.HTML, loopbackWarning), false)
}

func TestDecliningTellsTheClient(t *testing.T) {
	e := start(t)
	flow := e.Flow(dana)
	back, err := flow.Browser.Press(t.Context(), flow.Open(), "deny")
	e.Must(err)
	query := back.URL.Query()
	want(t, "answer", [3]string{query.Get("error"), query.Get("iss"), query.Get("code")}, [3]string{"access_denied", e.Issuer, ""})
}

func TestRememberedConsentStillNeedsAClick(t *testing.T) {
	e := start(t)
	browser := sandbox.NewBrowser(dana.Subject)
	button := func(pairs ...string) string {
		return e.Flow(dana, append([]string{"client_id", e.AgentID}, pairs...)...).In(browser).Open().Text("allow")
	}
	want(t, "first time", button(), "Allow")
	trips := e.IdP.Requests(idptest.Authorize)
	e.Flow(dana, "client_id", e.AgentID).In(browser).Code()
	want(t, "second time", button(), "Continue")
	want(t, "another port", button("redirect_uri", "http://localhost:5/callback"), "Continue")
	want(t, "more scope", button("scope", "tickets:write"), "Allow")
	want(t, "another destination", button("redirect_uri", "https://agent.example/callback"), "Allow")
	want(t, "another server", button("resource", e.Wiki.URL), "Allow")
	want(t, "prompt=consent", button("prompt", "consent"), "Allow")
	want(t, "prompt=none", e.Flow(dana, "client_id", e.AgentID, "prompt", "none").In(browser).Open().URL.Query().Get("error"), "interaction_required")
	want(t, "further trips to the identity provider", e.IdP.Requests(idptest.Authorize), trips)
	e.Revoke(dana)
	want(t, "after a revocation", button(), "Allow")
}

func TestOnlyAConfidentialClientSkipsConsent(t *testing.T) {
	e := start(t)
	const redirect = "https://portal.acme.example/callback?tenant=1"
	e.AddClient(&policyv1.Client{Name: "portal", ClientId: "portal", RedirectUris: []string{redirect}, SkipConsent: true})
	flow := e.Flow(dana, "client_id", "portal", "redirect_uri", "")
	want(t, "asked while it is public", flow.Open().Has("allow"), true)
	secret := e.ClientSecret("portal")
	back := flow.Open().URL
	want(t, "its own query", back.Query().Get("tenant"), "1")
	e.Refused(e.Token(flow.Redemption(back.Query().Get("code"))), "invalid_client")
	e.OK(e.Token(flow.Redemption(back.Query().Get("code"), "client_secret", secret)))
}

func TestConsentCannotBeForged(t *testing.T) {
	e := start(t)
	victim, attacker := e.Flow(dana), e.Flow(sam)
	page := victim.Open()
	own, attackers := page.Fields("allow"), attacker.Open().Fields("allow")
	post := func(b *sandbox.Browser, form url.Values, site string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, e.Issuer+"/consent", strings.NewReader(form.Encode()))
		e.Must(err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.Header.Set("Sec-Fetch-Site", site)
		response, err := b.HTTP.Do(request)
		e.Must(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	unshown := url.Values{"decision": {"allow"}, "ticket": {page.URL.Query().Get("ticket")}}
	for name, status := range map[string]int{
		"no ticket":                    post(victim.Browser, url.Values{"decision": {"allow"}}, "same-origin"),
		"someone else's ticket":        post(victim.Browser, attackers, "same-origin"),
		"the ticket in the page's URL": post(victim.Browser, unshown, "same-origin"),
		"no cookie":                    post(sandbox.NewBrowser(""), own, "same-origin"),
		"another site":                 post(victim.Browser, own, "cross-site"),
		"a sibling site":               post(victim.Browser, own, "same-site"),
	} {
		want(t, name, status, http.StatusBadRequest)
	}
	viaGet, err := victim.Browser.Send(t.Context(), http.MethodGet, e.Issuer+"/consent", own)
	e.Must(err)
	want(t, "a GET only shows the page", viaGet.Has("allow"), true)
	want(t, "the real click", post(victim.Browser, own, "same-origin"), http.StatusSeeOther)
}

func TestConsentGivesNoMoreThanWasShown(t *testing.T) {
	e := start(t)
	flow := e.Flow(dana, "scope", "tickets:read tickets:admin")
	page := flow.Open()
	e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Access[0].Scopes = []string{"tickets:read", "tickets:admin"} })
	back, err := flow.Browser.Press(t.Context(), page, "allow")
	e.Must(err)
	want(t, "scope", e.OK(e.Token(flow.Redemption(back.URL.Query().Get("code")))).Scope, "tickets:read")
}

// hop makes one request, and returns where it redirects to.
func hop(t *testing.T, b *sandbox.Browser, address string) (*url.URL, []*http.Cookie) {
	t.Helper()
	response, err := b.HTTP.Get(address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	next, err := response.Location()
	if err != nil {
		t.Fatalf("HTTP %d from %s: %v", response.StatusCode, address, err)
	}
	return next, response.Cookies()
}

func TestUpstreamStateIsTiedToTheBrowserAndUsedOnce(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{IdP: idptest.Options{Flavor: idptest.Entra}})
	flow := e.Flow(dana, "login_hint", dana.Email, "prompt", "consent")
	upstream, cookies := hop(t, flow.Browser, flow.URL())
	parallel, _ := hop(t, flow.Browser, flow.URL())
	sent := upstream.Query()
	want(t, "upstream PKCE", sent.Get("code_challenge_method"), "S256")
	want(t, "its own challenge", sent.Get("code_challenge") != flow.Params.Get("code_challenge"), true)
	want(t, "a nonce and a bare handle", sent.Has("nonce") && len(sent.Get("state")) == 26, true)
	want(t, "forwards resource or prompt", sent.Has("resource") || sent.Has("prompt"), false)
	want(t, "cookie", cookies[0].HttpOnly && cookies[0].SameSite == http.SameSiteLaxMode, true)

	callback, _ := hop(t, flow.Browser, upstream.String())
	open := func(b *sandbox.Browser, address string) *sandbox.Page {
		page, err := b.Open(t.Context(), address)
		e.Must(err)
		return page
	}
	wantIn(t, e.Reason(open(sandbox.NewBrowser(""), callback.String()).Text("ref")), "no cookie")
	other := e.Flow(sam)
	_, pending := hop(t, other.Browser, other.URL())
	wantIn(t, e.Reason(open(other.Browser, callback.String()).Text("ref")), "no cookie")
	// It is the cookie's value that is tied to the state, and not only its name.
	pending[0].Name = cookies[0].Name
	other.Browser.HTTP.Jar.SetCookies(callback, pending)
	wantIn(t, e.Reason(open(other.Browser, callback.String()).Text("ref")), "no cookie")
	want(t, "its own browser", open(flow.Browser, callback.String()).Has("allow"), true)
	flow.Browser.HTTP.Jar.SetCookies(callback, cookies)
	wantIn(t, e.Reason(open(flow.Browser, callback.String()).Text("ref")), "used before")
	want(t, "the other tab", open(flow.Browser, parallel.String()).Has("allow"), true)
}

func TestBrowserSessionExpires(t *testing.T) {
	e := start(t)
	flow := e.Flow(dana)
	flow.Code()
	e.Reconfigure(func(cfg *configv1.Config) { cfg.Lifetimes = &configv1.Lifetimes{BrowserSession: moment} })
	waitAMoment()
	next, _ := hop(t, flow.Browser, flow.URL())
	want(t, "sent to", "http://"+next.Host, e.IdP.Origin())
}

func TestUnfinishedSignInsAreCapped(t *testing.T) {
	e := start(t)
	address := e.Flow(dana, "state", strings.Repeat("s", 5<<10)).URL()
	for range 5000 {
		response, err := sandbox.NewBrowser("").HTTP.Get(address)
		e.Must(err)
		response.Body.Close()
		if response.StatusCode == http.StatusServiceUnavailable {
			return
		}
	}
	t.Error("a stranger stored 25 MiB")
}

func TestSeveralIdentityProviders(t *testing.T) {
	t.Parallel()
	// The same subject and email at another provider is another person.
	partner, err := idptest.Start(idptest.Options{Flavor: idptest.Okta, Users: []idptest.User{dana}})
	if err != nil {
		t.Fatal(err)
	}
	defer partner.Close()
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.IdentityProviders = append(cfg.IdentityProviders, partner.Config("partner"))
		cfg.IdentityProviders[0].Domains = []string{"Acme.example"}
	}})
	partner.AllowRedirect(e.Issuer + "/idp/partner/callback")

	e.Flow(dana, "login_hint", "DANA@ACME.example").Tokens()
	want(t, "trips to the partner", partner.Requests(idptest.Authorize), 0)

	flow := e.Flow(dana, "login_hint", "dana@elsewhere.example")
	page, err := flow.Browser.Press(t.Context(), flow.Open(), "idp-partner")
	e.Must(err)
	want(t, "status for the partner's Dana", page.Status, http.StatusForbidden)

	// An answer from one provider is no good at the other's callback.
	flow = e.Flow(dana, "idp", "partner", "login_hint", dana.Email)
	upstream, _ := hop(t, flow.Browser, flow.URL())
	callback, _ := hop(t, flow.Browser, upstream.String())
	page, err = flow.Browser.Open(t.Context(), strings.Replace(callback.String(), "/idp/partner/", "/idp/corp/", 1))
	e.Must(err)
	wantIn(t, e.Reason(page.Text("ref")), "another provider")
}
